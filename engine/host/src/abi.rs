//! The System V calling convention.

use lanescope_target::{Call, Error, Passing, RegisterClass, Result};
use libc::user_regs_struct;

use crate::os::ptrace::FloatArea;
use crate::registers::{float_slot, vector_slot};

/// A leaf function may keep data this far below its stack pointer.
const RED_ZONE: u64 = 128;
const INTEGER_ARGUMENTS: usize = 6;
const VECTOR_ARGUMENTS: usize = 8;
const DIRECTION_FLAG: u64 = 1 << 10;
const MAX_VALUE: usize = 1 << 20;

/// What to write to the stack before a call, and where its result will be.
pub struct Frame {
    pub writes: Vec<(u64, Vec<u8>)>,
    /// For a result that is returned in memory.
    pub result_at: Option<u64>,
}

fn reserve(top: &mut u64, size: usize, alignment: usize) -> Result<u64> {
    if size > MAX_VALUE {
        return Err(Error::Unsupported(format!("a call cannot pass or return more than {} MiB", MAX_VALUE >> 20)));
    }
    *top = top.saturating_sub(size as u64);
    *top -= *top % alignment.max(16) as u64;
    Ok(*top)
}

fn word(bytes: &[u8], index: usize) -> [u8; 8] {
    std::array::from_fn(|at| bytes.get(8 * index + at).copied().unwrap_or(0))
}

/// Changes the registers so that the thread calls the function, which then returns to `return_to`.
pub fn prepare(call: &Call, return_to: u64, registers: &mut user_regs_struct, floats: &mut FloatArea) -> Result<Frame> {
    let is_wide = |passing: &Passing| matches!(passing, Passing::Registers { classes, .. } if classes.len() > 2 && !classes.contains(&RegisterClass::X87));
    if is_wide(&call.result) || call.arguments.iter().any(|argument| is_wide(&argument.passing)) {
        return Err(Error::Unsupported("a call cannot pass or return a vector wider than 16 bytes".into()));
    }
    let mut top = registers.rsp.saturating_sub(RED_ZONE);
    let result_at = match call.result {
        Passing::Memory { size, alignment } => Some(reserve(&mut top, size, alignment)?),
        _ => None,
    };
    let mut integers: Vec<u64> = result_at.into_iter().collect();
    let (mut writes, mut vectors, mut stacked, mut stack_alignment) = (Vec::new(), 0, Vec::new(), 16);
    for argument in &call.arguments {
        let (mut bytes, mut alignment) = (argument.bytes.clone(), 8);
        let classes = match &argument.passing {
            Passing::Temporary => {
                let address = reserve(&mut top, bytes.len(), 16)?;
                writes.push((address, std::mem::replace(&mut bytes, address.to_le_bytes().to_vec())));
                Some(&[RegisterClass::Integer][..])
            }
            Passing::Registers { classes, .. } => Some(&classes[..]),
            Passing::Gpu { .. } | Passing::Offset(_) => {
                return Err(Error::Unsupported("a host thread cannot call a GPU's function".into()));
            }
            Passing::Memory { alignment: own, .. } => {
                alignment = alignment.max(*own);
                None
            }
        };
        let count = |class| classes.into_iter().flatten().filter(|known| **known == class).count();
        let fits = integers.len() + count(RegisterClass::Integer) <= INTEGER_ARGUMENTS
            && vectors + count(RegisterClass::Vector) <= VECTOR_ARGUMENTS
            && count(RegisterClass::X87) == 0;
        let Some(classes) = classes.filter(|_| fits) else {
            if count(RegisterClass::X87) + count(RegisterClass::VectorHigh) > 0 {
                alignment = 16;
            }
            stack_alignment = stack_alignment.max(alignment);
            stacked.resize(stacked.len().next_multiple_of(alignment), 0);
            stacked.extend(bytes);
            continue;
        };
        for (index, class) in classes.iter().enumerate() {
            match class {
                RegisterClass::Integer => integers.push(u64::from_le_bytes(word(&bytes, index))),
                RegisterClass::Vector => {
                    floats[vector_slot(vectors)][..8].copy_from_slice(&word(&bytes, index));
                    vectors += 1;
                }
                _ => floats[vector_slot(vectors.saturating_sub(1))][8..].copy_from_slice(&word(&bytes, index)),
            }
        }
    }
    let stack = reserve(&mut top, stacked.len(), stack_alignment)?.saturating_sub(8);
    writes.push((stack, [&return_to.to_le_bytes()[..], &stacked].concat()));

    let user_regs_struct { rdi, rsi, rdx, rcx, r8, r9, .. } = registers;
    for (register, value) in [rdi, rsi, rdx, rcx, r8, r9].into_iter().zip(integers) {
        *register = value;
    }
    // rax tells a variadic function how many vector registers to save. With orig_rax gone no system call restarts.
    (registers.rip, registers.rsp, registers.rax, registers.orig_rax) =
        (call.function.0, stack, vectors as u64, u64::MAX);
    registers.eflags &= !DIRECTION_FLAG;
    // The x87 stack has to be empty: this clears its status and tag words.
    floats[2..6].fill(0);
    Ok(Frame { writes, result_at })
}

pub fn result_in_registers(
    classes: &[RegisterClass],
    size: usize,
    registers: &user_regs_struct,
    floats: &FloatArea,
) -> Vec<u8> {
    let mut bytes = Vec::new();
    if classes.contains(&RegisterClass::X87) {
        bytes.extend(&floats[float_slot(0).start..float_slot(1).end]);
    } else {
        let (mut integers, mut vectors) = ([registers.rax, registers.rdx].into_iter(), 0..);
        for class in classes {
            bytes.extend(match class {
                RegisterClass::Integer => integers.next().unwrap_or(0).to_le_bytes(),
                RegisterClass::Vector => word(&floats[vector_slot(vectors.next().unwrap_or(0))], 0),
                _ => word(&floats[vector_slot(0)], 1),
            });
        }
    }
    bytes.resize(size, 0);
    bytes
}
