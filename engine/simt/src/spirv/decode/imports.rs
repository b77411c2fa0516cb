//! The functions that runtimes expect the device to supply.

use spirv::OpenclStd100Op as Std;

use super::{Decoder, Operand, action, pure, refuse};
use crate::action::Action;
use crate::columns::low_bits;
use crate::memory::private_address;
use crate::spirv::builtins;
use crate::wave::Fault;

/// The most of an assertion's text or file name that is shown.
const MAX_ASSERT_TEXT: usize = 1024;

/// Whether the GPU's own function is used even if the program has one. Intel's `assert` only leaves a note for the
/// host and runs on, when the work-item should stop where it is.
pub fn replaces(name: &str) -> bool {
    matches!(name, "__assert_fail" | "__devicelib_assert_fail")
}

/// The name of a plain C++ function without its parameters.
fn unmangled(name: &str) -> &str {
    let plain = name.strip_prefix("_Z").and_then(|rest| {
        let (length, rest) = rest.split_at(rest.find(|letter: char| !letter.is_ascii_digit())?);
        rest.get(..length.parse().ok()?)
    });
    plain.unwrap_or(name)
}

impl Decoder<'_> {
    pub(super) fn import(&mut self, name: &str, out: &Operand, arguments: &[u32]) -> Option<Action> {
        match unmangled(name) {
            name if replaces(name) => self.failed_assert(arguments),
            "printf" | "__spirv_ocl_printf" => self.standard(Std::printf, out, arguments),
            "abort" | "llvm.trap" | "llvm.debugtrap" => Some(refuse(format!("trap: the kernel called `{name}`"))),
            name => self.builtin(builtins::by_name(name)?, out, arguments),
        }
    }

    fn builtin(&mut self, number: usize, out: &Operand, arguments: &[u32]) -> Option<Action> {
        self.mention(private_address(number));
        let (first, beyond, mask) = (builtins::column(number), builtins::beyond(number), low_bits(out.ty.bits()));
        let out = Some(out.slot).filter(|slot| slot.len == 1)?.first;
        let dimension = match arguments.first() {
            Some(&dimension) => self.column(dimension)?,
            None => self.constant(vec![0]).first,
        };
        pure(move |wave| {
            let pick = |[dimension, x, y, z]: [u64; 4]| [x, y, z, beyond][dimension.min(3) as usize] & mask;
            wave.columns.map(wave.paths.active, out, [dimension, first, first.plus(1), first.plus(2)], pick);
        })
    }

    fn failed_assert(&mut self, arguments: &[u32]) -> Option<Action> {
        let &[condition, file, line, ..] = arguments else { return None };
        let inputs = [self.column(condition)?, self.column(file)?, self.column(line)?];
        action(move |wave, context| {
            let lanes = wave.paths.active;
            let [condition, file, line] = inputs.map(|input| wave.columns.first(lanes, input));
            let [condition, file] = [condition, file].map(|address| {
                let bytes =
                    context.bus.string(wave, lanes.lowest().unwrap_or_default().index(), address, MAX_ASSERT_TEXT);
                String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned()
            });
            Err(Fault::new(lanes, format!("failed assertion `{condition}` at {file}:{line}")))
        })
    }
}
