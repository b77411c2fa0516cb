//! The frame of an x86-64 function that has neither unwind rules nor a frame pointer, read from its first and last
//! instructions. Intel's CPU runtime compiles the helpers of some kernels so.

use lanescope_target::Register;

/// More than six pushes and the making of a frame take.
pub const LENGTH: usize = 32;
const END_BRANCH: [u8; 4] = [0xf3, 0x0f, 0x1e, 0xfa];
const PUSH: u8 = 0x50;
const POP: u8 = 0x58;
const RETURN: u8 = 0xc3;
/// DWARF's number for each register, by the instruction set's.
const NUMBERS: [u64; 16] = [0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15];

/// What lies between the stack pointer and the return address.
#[derive(Debug, PartialEq, Eq)]
pub struct Layout {
    /// From the return address down.
    pub pushed: Vec<Register>,
    pub locals: u64,
}

/// The registers of the pushes or pops that `code` starts with, and the code after them.
fn series(mut code: &[u8], opcode: u8) -> (Vec<Register>, &[u8]) {
    let mut registers = Vec::new();
    loop {
        let (high, rest) = code.strip_prefix(&[0x41]).map_or((0, code), |rest| (8, rest));
        let Some((byte, rest)) = rest.split_first().filter(|(byte, _)| *byte & !7 == opcode) else {
            return (registers, code);
        };
        registers.push(Register(NUMBERS[high + usize::from(byte & 7)]));
        code = rest;
    }
}

/// `done` is the part of the function's start that has run, and `ahead` the code that comes next. `None` if the
/// function has set up a frame pointer.
pub fn layout(done: &[u8], ahead: &[u8]) -> Option<Layout> {
    if let (mut pushed, [RETURN, ..]) = series(ahead, POP) {
        pushed.reverse();
        return Some(Layout { pushed, locals: 0 });
    }
    let (pushed, rest) = series(done.strip_prefix(&END_BRANCH).unwrap_or(done), PUSH);
    let locals = match *rest {
        // mov rbp, rsp
        [0x48, 0x89, 0xe5, ..] => return None,
        // sub rsp, N
        [0x48, 0x83, 0xec, size, ..] => size.into(),
        [0x48, 0x81, 0xec, a, b, c, d, ..] => u32::from_le_bytes([a, b, c, d]).into(),
        _ => 0,
    };
    Some(Layout { pushed, locals })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_has_run_and_is_not_yet_undone_counts() {
        let (rbx, r14) = (Register(3), Register(14));
        let start = [0x41, 0x56, 0x53, 0x48, 0x83, 0xec, 0x68];
        assert_eq!(layout(&start[..2], &start[2..]), Some(Layout { pushed: vec![r14], locals: 0 }));
        assert_eq!(layout(&start, &[0x90]), Some(Layout { pushed: vec![r14, rbx], locals: 0x68 }));
        assert_eq!(layout(&start, &[0x5b, 0x41, 0x5e, RETURN]), Some(Layout { pushed: vec![r14, rbx], locals: 0 }));
        assert_eq!(layout(&[0x55, 0x48, 0x89, 0xe5], &[0x90]), None);
    }
}
