//! How the x86-64 System V ABI passes and returns a value.

use lanescope_symbols::{BaseOffset, FloatKind, Type, TypeKind};
use lanescope_target::{Passing, RegisterClass};

use super::layout::alignment;
use super::record_of;

const MAX_VISITS: usize = 4096;
const MAX_DEPTH: usize = 32;
const MAX_SIZE: u64 = 1 << 20;

/// Whether copying or destroying it runs code, so that it is passed by its address.
pub fn is_non_trivial(ty: &Type) -> bool {
    let mut pending = vec![ty.clone()];
    for _ in 0..MAX_VISITS {
        let Some(ty) = pending.pop() else { return false };
        match ty.strip().kind() {
            TypeKind::Array { element, .. } => pending.push(element.clone()),
            TypeKind::Shaped(_) if ty.size().is_none() => return true,
            TypeKind::Record(record) => {
                let has_virtual_base = record.bases.iter().any(|base| !matches!(base.offset, BaseOffset::Fixed(_)));
                if record.by_reference || record.incomplete || has_virtual_base {
                    return true;
                }
                let parts =
                    record.bases.iter().map(|base| &base.ty).chain(record.members.iter().map(|member| &member.ty));
                pending.extend(parts.cloned());
            }
            _ => {}
        }
    }
    true
}

/// `None` for a type of unknown size, and for a vector so wide that its register depends on the compiler's flags.
pub fn passing(ty: &Type, is_result: bool) -> Option<Passing> {
    if ty.strip().name() == "void" {
        return Some(Passing::Registers { classes: Vec::new(), size: 0 });
    }
    let size = ty.size().filter(|size| *size <= MAX_SIZE)? as usize;
    let memory = Passing::Memory { size, alignment: alignment(ty) as usize };
    match ty.strip().kind() {
        TypeKind::Vector { .. } if size > 16 => return None,
        TypeKind::Complex(FloatKind::LongDouble) if is_result => return None,
        _ if size > 16 || record_of(ty).is_some() && is_non_trivial(ty) => return Some(memory),
        _ => {}
    }
    let mut words = Words { classes: [None; 2], visits: MAX_VISITS };
    let classes = match words.add(ty, 0, MAX_DEPTH).map(|()| words.classes) {
        Some([Some(RegisterClass::X87), None]) if is_result => vec![RegisterClass::X87],
        None | Some([Some(RegisterClass::X87), _]) => return Some(memory),
        Some([Some(RegisterClass::Integer), Some(RegisterClass::VectorHigh)]) => {
            vec![RegisterClass::Integer, RegisterClass::Vector]
        }
        Some([None, Some(_)]) => return None,
        Some(classes) => classes.into_iter().flatten().collect(),
    };
    Some(Passing::Registers { classes, size })
}

/// The two halves of a small value. Adding to them fails where the value has to go in memory.
struct Words {
    classes: [Option<RegisterClass>; 2],
    visits: usize,
}

impl Words {
    fn add(&mut self, ty: &Type, offset: u64, depth: usize) -> Option<()> {
        let (depth, size) = (depth.checked_sub(1)?, ty.size().unwrap_or(0));
        self.visits = self.visits.checked_sub(1)?;
        match ty.strip().kind() {
            TypeKind::Record(record) => {
                for base in &record.bases {
                    let BaseOffset::Fixed(start) = base.offset else { return None };
                    self.add(&base.ty, offset.checked_add(start)?, depth)?;
                }
                record.members.iter().try_for_each(|member| {
                    let start = offset.checked_add(member.offset)?;
                    match member.bits {
                        Some(bits) => self.mark(
                            start,
                            u64::from(bits.width + u32::from(bits.offset)).div_ceil(8),
                            RegisterClass::Integer,
                        ),
                        None => self.add(&member.ty, start, depth),
                    }
                })
            }
            TypeKind::Array { element, count } => (0..count.unwrap_or(0).min(16)).try_for_each(|index| {
                self.add(element, offset.checked_add(index.checked_mul(element.size()?)?)?, depth)
            }),
            _ if !offset.is_multiple_of(alignment(ty)) => None,
            TypeKind::Float(FloatKind::LongDouble) => self.mark(offset, 8, RegisterClass::X87),
            TypeKind::Float(_) | TypeKind::Vector { .. } if size == 16 => {
                self.mark(offset, 8, RegisterClass::Vector)?;
                self.mark(offset.checked_add(8)?, 8, RegisterClass::VectorHigh)
            }
            TypeKind::Float(_) | TypeKind::Complex(_) => self.mark(offset, size, RegisterClass::Vector),
            TypeKind::Vector { .. } if size == 8 => self.mark(offset, size, RegisterClass::Vector),
            _ => self.mark(offset, size, RegisterClass::Integer),
        }
    }

    fn mark(&mut self, offset: u64, size: u64, class: RegisterClass) -> Option<()> {
        for word in offset / 8..offset.checked_add(size)?.div_ceil(8) {
            let slot = self.classes.get_mut(word as usize)?;
            *slot = Some(match (slot.unwrap_or(class), class) {
                (old, new) if old == new => old,
                (RegisterClass::X87, _) | (_, RegisterClass::X87) => return None,
                (RegisterClass::Integer, _) | (_, RegisterClass::Integer) => RegisterClass::Integer,
                _ => RegisterClass::Vector,
            });
        }
        Some(())
    }
}
