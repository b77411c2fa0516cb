//! The value that a host function returns, where the ABI leaves it.

use lanescope_symbols::{Piece, Place, Type, TypeKind};
use lanescope_target::{Address, Lane, Passing, Register, RegisterClass};

use crate::error::{Result, refuse};
use crate::types::{defined, is_reference, passing};
use crate::{Reader, Scope, Site, Value, Write};

const RAX: Register = Register(0);
const RDX: Register = Register(1);
const XMM0: Register = Register(17);
const XMM1: Register = Register(18);
const ST0: Register = Register(33);

/// `site` is in the function that has just returned, and `scope` is the thread as it is now. `None` for `void`, for an
/// inlined call, on a GPU, and where the type is not known.
pub fn returned_value(site: &Site, scope: &Scope) -> Option<Value> {
    let reader = Reader { state: scope.state, wave: scope.wave, modules: site.modules };
    let (ty, passing) = result_of(site).filter(|(ty, _)| ty.size().is_some())?;
    let place = match passing {
        Passing::Registers { classes, .. } => in_registers(&classes),
        _ => {
            let address = scope.state.read_register(scope.wave.id, scope.lanes, RAX).word(Lane(0));
            Place::Memory(Address::generic(address.ok()?))
        }
    };
    Some(Value::new(ty, place, Lane(0)).referent(&reader))
}

/// What makes the function at `site` seem to have returned `source`, once its frame is popped.
pub fn return_writes(site: &Site, scope: &Scope, source: &Value) -> Result<Vec<Write>> {
    let reader = Reader { state: scope.state, wave: scope.wave, modules: site.modules };
    match result_of(site) {
        None => refuse!("this function is inlined or has no debug info, so it cannot be given a value to return"),
        Some((ty, _)) if ty.size().is_none() => refuse!("this function returns no value"),
        Some((ty, _)) if is_reference(&ty) => {
            let Some((address, _)) = source.extent(&reader) else { refuse!("`{ty}` needs an object in memory") };
            Ok(vec![Write::Register { register: RAX, offset: 0, bytes: address.offset.to_le_bytes().into() }])
        }
        Some((ty, Passing::Registers { classes, .. })) if classes != [RegisterClass::X87] => {
            Value::new(ty, in_registers(&classes), Lane(0)).assign(&reader, source)
        }
        Some((ty, _)) => refuse!("a `{ty}` is returned in memory or on the x87's stack, which cannot be forced"),
    }
}

fn result_of(site: &Site) -> Option<(Type, Passing)> {
    let module =
        site.module().filter(|module| !site.on_gpu && module.frames_at(site.pc).len() == site.inline_depth + 1)?;
    let function = module.function_type(site.pc)?;
    let TypeKind::Function { result, .. } = function.kind() else { return None };
    let result = defined(result, site.modules);
    passing(&result, true).map(|passing| (result, passing))
}

fn in_registers(classes: &[RegisterClass]) -> Place {
    let piece = |(index, class): (usize, &RegisterClass)| {
        let is_second = index > 0 && classes[0] == *class;
        let (register, offset, bits) = match class {
            RegisterClass::Integer => (if is_second { RDX } else { RAX }, 0, 64),
            RegisterClass::Vector => (if is_second { XMM1 } else { XMM0 }, 0, 64),
            RegisterClass::VectorHigh => (XMM0, 8, 64),
            RegisterClass::X87 => (ST0, 0, 80),
        };
        Piece { place: Place::Register { register, offset }, bit_offset: 0, bits }
    };
    Place::Pieces(classes.iter().enumerate().map(piece).collect())
}
