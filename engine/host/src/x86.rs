//! Reading and moving x86-64 instructions.

use std::ops::Range;

use capstone::arch::x86::{ArchMode, ArchSyntax, X86OperandType, X86Reg};
use capstone::arch::{BuildsCapstone, BuildsCapstoneSyntax, DetailsArchInsn};
use capstone::{Capstone, InsnGroupType};
use lanescope_target::{CallSite, Error, Instruction, Pc, Result, Unavailable};

use crate::LaunchError;

pub const MAX_INSTRUCTION: usize = 15;
const MAX_LISTING: u64 = 16 << 20;
const CALL: u8 = 0xe8;
/// In the middle bits of a call's ModRM byte.
const FAR_CALL: u8 = 3;
const JUMP: u8 = 0xe9;

/// Whether `code` starts with `syscall` or `int 0x80`.
pub fn is_system_call(code: &[u8]) -> bool {
    matches!(code, [0x0f, 0x05, ..] | [0xcd, 0x80, ..])
}

pub struct Decoder(Capstone);

/// One instruction, rewritten to run elsewhere and then jump to the one after its old place.
pub struct Moved {
    pub code: Vec<u8>,
    /// Where in `code` the jump back starts.
    pub jump_back: u64,
    /// The address that it jumps to.
    pub next: u64,
    pub is_call: bool,
}

impl Decoder {
    pub fn new() -> Result<Self, LaunchError> {
        let built = Capstone::new().x86().mode(ArchMode::Mode64).syntax(ArchSyntax::Intel).detail(true).build();
        built
            .map(Self)
            .map_err(|error| LaunchError::System("start the disassembler", std::io::Error::other(error.to_string())))
    }

    /// The instructions that start in `range`, as far as `read_some` finds memory.
    pub fn list(&self, range: Range<Pc>, read_some: impl Fn(u64, &mut [u8]) -> usize) -> Result<Vec<Instruction>> {
        let size = range.end.0.saturating_sub(range.start.0);
        if size > MAX_LISTING {
            return Err(Error::Unsupported(format!("ask for at most {} MiB of code at once", MAX_LISTING >> 20)));
        }
        let mut code = vec![0; size as usize + MAX_INSTRUCTION];
        let known = read_some(range.start.0, &mut code);
        if known == 0 {
            return Err(Unavailable::Memory(range.start.0).into());
        }
        let (mut instructions, mut offset) = (Vec::new(), 0);
        while offset < known.min(size as usize) {
            let instruction = self.decode(&code[offset..known], range.start.0 + offset as u64);
            offset += instruction.bytes.len();
            instructions.push(instruction);
        }
        Ok(instructions)
    }

    /// A byte that starts no known instruction is listed alone. `code` is not empty.
    pub fn decode(&self, code: &[u8], address: u64) -> Instruction {
        let decoded = self.0.disasm_count(code, address, 1).ok();
        let (bytes, text) = match decoded.as_ref().and_then(|all| all.first()) {
            Some(one) => {
                (one.bytes(), [one.mnemonic().unwrap_or_default(), one.op_str().unwrap_or_default()].join(" "))
            }
            None => (&code[..1], "(bad)".to_owned()),
        };
        Instruction { pc: Pc(address), bytes: bytes.to_vec(), text: text.trim_end().to_owned() }
    }

    pub fn call_site(&self, instruction: &Instruction) -> Option<CallSite> {
        let decoded = self.0.disasm_count(&instruction.bytes, instruction.pc.0, 1).ok()?;
        let detail = self.0.insn_detail(decoded.first()?).ok()?;
        detail.groups().iter().find(|group| u32::from(group.0) == InsnGroupType::CS_GRP_CALL)?;
        let target = match detail.arch_detail().x86()?.operands().next()?.op_type {
            X86OperandType::Imm(address) => Some(Pc(address as u64)),
            _ => None,
        };
        Some(CallSite { return_to: Pc(instruction.pc.0 + instruction.bytes.len() as u64), target })
    }

    /// `None` for an instruction that would show where it ran, as system calls do, or that cannot reach
    /// its operand from `to`.
    pub fn relocate(&self, code: &[u8], from: u64, to: u64) -> Option<Moved> {
        let decoded = self.0.disasm_count(code, from, 1).ok()?;
        let instruction = decoded.first()?;
        let detail = self.0.insn_detail(instruction).ok()?;
        let is_in = |group| detail.groups().iter().any(|id| u32::from(id.0) == group);
        let is_call = is_in(InsnGroupType::CS_GRP_CALL);
        let is_far = detail.arch_detail().x86()?.modrm() >> 3 & 7 == FAR_CALL;
        if is_call && is_far || is_in(InsnGroupType::CS_GRP_INT) || is_system_call(code) {
            return None;
        }
        let next = from + instruction.len() as u64;
        let (mut code, displacement_at) = match *instruction.bytes() {
            [0xeb, short] => ([&[JUMP], &widen(short)[..]].concat(), Some(1)),
            [opcode @ 0x70..=0x7f, short] => ([&[0x0f, opcode + 0x10], &widen(short)[..]].concat(), Some(2)),
            ref near @ ([CALL | JUMP, _, _, _, _] | [0x0f, 0x80..=0x8f, _, _, _, _]) => {
                (near.to_vec(), Some(near.len() - 4))
            }
            _ if is_in(InsnGroupType::CS_GRP_BRANCH_RELATIVE) => return None,
            ref bytes => {
                let architecture = detail.arch_detail();
                let mut position = None;
                for operand in architecture.x86()?.operands() {
                    let X86OperandType::Mem(memory) = operand.op_type else { continue };
                    match u32::from(memory.base().0) {
                        X86Reg::X86_REG_RIP => position = Some(find_displacement(bytes, memory.disp() as i32)?),
                        X86Reg::X86_REG_EIP => return None,
                        _ => {}
                    }
                }
                (bytes.to_vec(), position)
            }
        };
        let jump_back = code.len() as u64;
        if let Some(position) = displacement_at {
            let field = code.get_mut(position..)?.first_chunk_mut()?;
            *field = relative(next.wrapping_add_signed(i32::from_le_bytes(*field).into()), to + jump_back)?;
        }
        code.push(JUMP);
        code.extend(relative(next, to + jump_back + 5)?);
        Some(Moved { code, jump_back, next, is_call })
    }
}

fn widen(short: u8) -> [u8; 4] {
    i32::from(short as i8).to_le_bytes()
}

fn relative(target: u64, from: u64) -> Option<[u8; 4]> {
    i32::try_from(target.wrapping_sub(from) as i64).ok().map(i32::to_le_bytes)
}

/// The displacement follows a ModRM byte that says "relative to rip". `None` if two places look like it.
fn find_displacement(bytes: &[u8], displacement: i32) -> Option<usize> {
    let fits = |window: &[u8]| window[0] & 0xc7 == 0x05 && window[1..] == displacement.to_le_bytes();
    let first = bytes.windows(5).position(fits)?;
    (bytes.windows(5).rposition(fits) == Some(first)).then_some(first + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn moved(code: &[u8]) -> Option<[String; 2]> {
        let decoder = Decoder::new().unwrap();
        let Moved { code, jump_back, .. } = decoder.relocate(code, 0x1000, 0x2000)?;
        Some([0, jump_back].map(|offset| decoder.decode(&code[offset as usize..], 0x2000 + offset).text))
    }

    #[test]
    fn a_moved_instruction_keeps_its_targets() {
        assert_eq!(moved(&[0x55]).unwrap(), ["push rbp", "jmp 0x1001"]);
        assert_eq!(moved(&[0x74, 0xf0]).unwrap(), ["je 0xff2", "jmp 0x1002"]);
        assert_eq!(moved(&[0xeb, 0x10]).unwrap()[0], "jmp 0x1012");
        assert_eq!(moved(&[0xe8, 0x10, 0, 0, 0]).unwrap()[0], "call 0x1015");
        assert_eq!(moved(&[0xff, 0x15, 0, 0x30, 0, 0]).unwrap()[0], "call qword ptr [rip + 0x2000]");
        let store = [0xc7, 0x05, 0x00, 0x30, 0, 0, 7, 0, 0, 0];
        assert_eq!(moved(&store).unwrap(), ["mov dword ptr [rip + 0x2000], 7", "jmp 0x100a"]);
    }

    #[test]
    fn what_depends_on_its_address_stays() {
        let (far_call, system_call) = (&[0xff, 0x18][..], &[0x0f, 0x05][..]);
        let (trap, short_loop, transaction) = (&[0xcc][..], &[0xe2, 0xfe][..], &[0xc7, 0xf8, 0, 0, 0, 0][..]);
        for code in [far_call, system_call, trap, short_loop, transaction] {
            assert_eq!(moved(code), None, "{code:x?}");
        }
    }
}
