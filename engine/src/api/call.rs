//! One call of a runtime: its arguments as x86-64 passes them, and its outcome.

use std::fmt;
use std::sync::Arc;

use lanescope_target::{Address, Inspect, Lane, LaneMask, Pc, Register, WaveId};

use super::status::failure;
use super::table::{Function, Kind, Returns};

/// By their DWARF numbers.
const ARGUMENT_REGISTERS: [u64; 6] = [5, 4, 1, 2, 8, 9];
const RESULT_REGISTER: u64 = 0;
const STACK_POINTER: u64 = 7;
const MAX_TEXT_BYTES: u64 = 200;

#[derive(Clone, Debug)]
pub struct Argument {
    pub name: &'static str,
    pub text: String,
    pub(super) kind: Kind,
    pub(super) word: u64,
}

#[derive(Clone, Debug)]
pub struct RuntimeCall {
    pub(super) function: Arc<Function>,
    pub arguments: Vec<Argument>,
    pub return_to: Pc,
    /// The stack pointer after its return.
    pub(super) frame: u64,
    pub(super) has_returned: bool,
    /// The handle or pointer that it gave back.
    pub(super) made: Option<u64>,
    /// The error's name.
    pub failure: Option<String>,
}

/// A halted host thread.
#[derive(Clone, Copy)]
pub struct Caller<'a> {
    pub state: &'a dyn Inspect,
    pub thread: WaveId,
}

impl Caller<'_> {
    fn register(self, number: u64) -> Option<u64> {
        self.state.read_register(self.thread, LaneMask::below(1), Register(number)).word(Lane(0)).ok()
    }

    pub fn stack_pointer(self) -> Option<u64> {
        self.register(STACK_POINTER)
    }

    fn memory(self, address: u64, size: usize) -> Option<u64> {
        self.state.read_memory(self.thread, LaneMask::below(1), Default::default(), &[address], size).word(Lane(0)).ok()
    }

    fn text(self, address: u64) -> Option<String> {
        // A string may end just before an unmapped page.
        let read = |size| self.state.read_bytes(self.thread, Lane(0), Address::generic(address), size as usize).ok();
        let bytes = read(MAX_TEXT_BYTES).or_else(|| read(4096 - address % 4096))?;
        let end = bytes.iter().position(|byte| *byte == 0);
        let text = String::from_utf8_lossy(&bytes[..end.unwrap_or(bytes.len())]);
        Some(format!("{text:?}{}", if end.is_none() { "..." } else { "" }))
    }
}

impl RuntimeCall {
    /// The thread is at the start of the function, whose frame is at `frame`.
    pub(crate) fn begin(function: Arc<Function>, caller: Caller, frame: u64) -> Option<Self> {
        let on_stack = (0..).map(|index| caller.memory(frame.wrapping_add(8 * index), 8));
        let mut words = ARGUMENT_REGISTERS.iter().map(|number| caller.register(*number)).chain(on_stack);
        let mut arguments: Vec<Argument> = Vec::new();
        for &(name, kind) in function.parameters.iter().flatten() {
            let word = words.next()??;
            let text = match kind {
                Kind::Int => Some((word as i32).to_string()),
                Kind::Unsigned => Some((word as u32).to_string()),
                Kind::Size => Some(word.to_string()),
                Kind::Flags => Some(format!("{:#x}", word as u32)),
                Kind::Dim3 => Some(format!("({},{},{})", word as u32, word >> 32, words.next()?? as u32)),
                _ if word == 0 => Some("NULL".to_owned()),
                Kind::Text => caller.text(word),
                Kind::Sizes => {
                    let count = arguments
                        .iter()
                        .find(|argument| argument.name == "work_dim")
                        .map_or(0, |count| count.word as u32);
                    let sizes = (0..count.min(3))
                        .map(|index| Some(caller.memory(word.wrapping_add(8 * u64::from(index)), 8)?.to_string()));
                    sizes.collect::<Option<Vec<_>>>().map(|sizes| format!("{{{}}}", sizes.join(", ")))
                }
                Kind::Pointer | Kind::Out | Kind::Status => None,
            };
            arguments.push(Argument { name, kind, word, text: text.unwrap_or_else(|| format!("{word:#x}")) });
        }
        let return_to = Pc(caller.memory(frame.wrapping_sub(8), 8)?);
        Some(Self { function, arguments, return_to, frame, has_returned: false, made: None, failure: None })
    }

    /// The thread has just returned from it.
    pub(super) fn end(&mut self, caller: Caller) {
        let Some(result) = caller.register(RESULT_REGISTER) else { return };
        let through =
            |kind, size| caller.memory(self.arguments.iter().find(|argument| argument.kind == kind)?.word, size);
        let runtime = self.function.runtime;
        (self.failure, self.made) = match self.function.returns {
            Returns::Nothing => (None, None),
            Returns::Status => {
                let failure = failure(runtime, result as u32);
                let made = through(Kind::Out, 8).filter(|_| failure.is_none());
                (failure, made)
            }
            Returns::Pointer => {
                let unnamed = || (result == 0).then(|| "a null result".to_owned());
                (
                    through(Kind::Status, 4).and_then(|code| failure(runtime, code as u32)).or_else(unnamed),
                    Some(result).filter(|made| *made != 0),
                )
            }
        };
        self.has_returned = true;
    }

    pub fn name(&self) -> &str {
        &self.function.name
    }

    pub(super) fn word(&self, name: &str) -> Option<u64> {
        self.arguments.iter().find(|argument| argument.name == name).map(|argument| argument.word)
    }
}

impl fmt::Display for RuntimeCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let arguments: Vec<_> =
            self.arguments.iter().map(|argument| format!("{}={}", argument.name, argument.text)).collect();
        write!(
            f,
            "{}({})",
            self.name(),
            if self.function.parameters.is_some() { arguments.join(", ") } else { "...".to_owned() }
        )?;
        match (&self.failure, self.made) {
            (Some(failure), _) => write!(f, " -> {failure}"),
            (None, Some(made)) => write!(f, " -> {made:#x}"),
            (None, None) if self.has_returned => write!(f, " -> success"),
            (None, None) => Ok(()),
        }
    }
}
