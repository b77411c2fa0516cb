//! The little that stepping and fault analysis must know of machine code, for sm_75 and later.
//!
//! NVIDIA publishes no encoding. The fields here were read off nvdisasm's listings for sm_75 to sm_120.

use lanescope_target::{Pc, Space};

use crate::register::{PREDICATES, ZERO};

pub const INSTRUCTION_SIZE: u64 = 16;

pub fn next(pc: Pc) -> Pc {
    Pc(pc.0.wrapping_add(INSTRUCTION_SIZE))
}

pub fn previous(pc: Pc) -> Pc {
    Pc(pc.0.wrapping_sub(INSTRUCTION_SIZE))
}

#[derive(Clone, Copy, Debug)]
pub struct Sass(pub u128);

/// What an instruction does to the order of execution.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Next,
    Call,
    /// The lanes wait here for others of their warp.
    Join,
    /// The warp waits for others of its block.
    Barrier,
    Trap,
    /// A branch, a return or an exit.
    Jump,
}

/// A memory operand of the form `[register + offset]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    pub verb: &'static str,
    pub space: Space,
    pub base: u32,
    /// Whether the next register holds the address's high half.
    pub wide: bool,
    pub scale: u64,
    pub offset: i64,
    /// Unknown for atomics.
    pub size: Option<u64>,
}

impl Sass {
    fn bits(self, first: u32, count: u32) -> u64 {
        (self.0 >> first) as u64 & ((1 << count) - 1)
    }

    /// The opcode without the three bits that give the form of its operands.
    fn operation(self) -> u64 {
        self.bits(0, 9)
    }

    pub fn flow(self) -> Flow {
        match self.operation() {
            // Unoptimised code is full of branches to the next instruction.
            0x147 if self.bits(16, 8) == 0 && self.bits(32, 50) == 0 => Flow::Next,
            // BSSY only notes where lanes will join.
            0x145 => Flow::Next,
            0x143 | 0x144 => Flow::Call,
            0x141 | 0x148 => Flow::Join,
            0x11d => Flow::Barrier,
            0x15c => Flow::Trap,
            0x140..=0x15f => Flow::Jump,
            _ => Flow::Next,
        }
    }

    /// Whether this is a branch to a lower address, or to one that the instruction does not show.
    pub fn may_loop(self) -> bool {
        matches!(self.operation(), 0x149 | 0x14a | 0x14c) || (self.operation() == 0x147 && self.bits(81, 1) == 1)
    }

    /// How many bytes before the next instruction a branch can lead. Before sm_90 the offset lacks its low byte, so this
    /// errs towards far, as it does for a target that is not shown.
    pub fn reach_back(self) -> u64 {
        self.branch_offset(90).map_or(u64::MAX, |offset| offset.min(0).unsigned_abs())
    }

    /// How many bytes after the next instruction a plain branch leads. `generation` is 90 for sm_90.
    pub fn branch_offset(self, generation: u32) -> Option<i64> {
        let high = (self.bits(34, 48) as i64) << 16 >> 16;
        let words = if generation >= 90 { high << 8 | self.bits(16, 8) as i64 } else { high };
        (self.operation() == 0x147).then_some(4 * words)
    }

    pub fn is_return(self) -> bool {
        self.operation() == 0x150
    }

    pub fn is_exit(self) -> bool {
        self.operation() == 0x14d
    }

    pub fn is_nop(self) -> bool {
        self.operation() == 0x118
    }

    /// The predicate that decides whether a lane runs the instruction, and the value that it must have.
    pub fn guard(self) -> Option<(u32, bool)> {
        let predicate = self.bits(12, 3) as u32;
        (predicate != PREDICATES).then_some((predicate, self.bits(15, 1) == 0))
    }

    /// `None` also for the forms that add a uniform register.
    pub fn access(self) -> Option<Access> {
        let (verb, space) = match self.operation() {
            0x180 => ("reads", Space::Generic),
            0x181 => ("reads", Space::Global),
            0x183 => ("reads", Space::Private),
            0x184 => ("reads", Space::Shared),
            0x185 => ("writes", Space::Generic),
            0x186 => ("writes", Space::Global),
            0x187 => ("writes", Space::Private),
            0x188 => ("writes", Space::Shared),
            0x18a | 0x18b | 0x18e | 0x1a2 => ("updates", Space::Generic),
            0x18c | 0x18d => ("updates", Space::Shared),
            0x1a3 | 0x1a6 | 0x1a8 | 0x1a9 => ("updates", Space::Global),
            _ => return None,
        };
        let atomic = verb == "updates";
        let wide = matches!(space, Space::Generic | Space::Global);
        // From sm_80 on the uniform register is a descriptor, and no part of the address.
        let has_descriptor = wide && (atomic || self.bits(76, 1) == 1);
        if (self.bits(91, 1) == 1 && !has_descriptor) || (wide && self.bits(72, 1) == 0) {
            return None;
        }
        // From sm_100 on an atomic uses the offset's top bit as a flag.
        let width = if atomic { 23 } else { 24 };
        Some(Access {
            verb,
            space,
            base: self.bits(24, 8) as u32,
            wide,
            scale: if space == Space::Shared { [1, 4, 8, 16][self.bits(78, 2) as usize] } else { 1 },
            offset: (self.bits(40, width) as i64) << (64 - width) >> (64 - width),
            size: (!atomic).then(|| self.access_size()),
        })
    }

    fn access_size(self) -> u64 {
        [1, 1, 2, 2, 4, 8, 16, 16][self.bits(73, 3) as usize]
    }

    /// Errs towards yes.
    pub fn may_write_register(self, register: u32) -> bool {
        let target = self.bits(16, 8) as u32;
        let count = match self.operation() {
            _ if self.flow() != Flow::Next || self.is_quiet() || target == ZERO => 0,
            // MOV Rn, Rn
            0x002 if self.bits(9, 3) == 1 && self.bits(32, 8) as u32 == target => 0,
            // Comparisons, and what writes a uniform register.
            0x00b | 0x00c | 0x01c | 0x02a | 0x080..=0x0ff => 0,
            // MOV, SEL, IADD3, LEA, LOP3, SHF, FMUL, FADD, FFMA, IMAD and S2R.
            0x002 | 0x007 | 0x010..=0x012 | 0x019 | 0x020 | 0x021 | 0x023 | 0x024 | 0x119 => 1,
            0x180..=0x184 => self.access_size().div_ceil(4) as u32,
            0x18a..=0x18d | 0x1a2 | 0x1a3 | 0x1a8 | 0x1a9 if self.bits(73, 4) < 2 => 1,
            // A result of several registers is aligned to its size.
            _ => 1 << target.trailing_zeros().min(2),
        };
        (target..target + count).contains(&register)
    }

    /// Errs towards yes.
    pub fn may_write_predicate(self, predicate: u32) -> bool {
        let is_move = self.operation() == 0x002;
        let named = [81, 84].iter().any(|&field| self.bits(field, 3) as u32 == predicate);
        // R2P sets any of them.
        self.operation() == 0x004 || (named && !is_move && !self.is_quiet() && self.flow() == Flow::Next)
    }

    /// Whether running it twice in a row leaves the same state as running it once. Errs towards no.
    pub fn is_idempotent(self) -> bool {
        let (first, third) = (self.bits(24, 8) as u32, self.bits(64, 8) as u32);
        // In the other forms, this field is part of an immediate, a constant's address or a uniform register.
        let second = if self.bits(9, 3) == 1 { self.bits(32, 8) as u32 } else { ZERO };
        // The registers that it reads, of which pairs are aligned, and the fields of the predicates it writes and reads.
        let (sources, written, read): (&[u32], &[u32], &[u32]) = match self.operation() {
            // MOV, UMOV, ULDC, S2R, S2UR, CS2R, R2UR, NOP and fences.
            0x002 | 0x082 | 0x0b9 | 0x119 | 0x1c3 | 0x005 | 0x0ca | 0x118 | 0x192 | 0x1ab => return true,
            // BSSY, BRA and WARPSYNC. After a call, a return or an exit, the warp is not on the next instruction.
            0x143..=0x145 | 0x147 | 0x148 | 0x14d | 0x150 => return true,
            // FSETP and DSETP, then ISETP.
            0x00b | 0x02a => (&[], &[81, 84], &[12, 87]),
            0x00c => (&[], &[81, 84], &[12, 68, 87]),
            // IADD3, then LEA, LOP3 and IMAD.
            0x010 => (&[first, second, third], &[81, 84], &[12, 77, 87]),
            0x011 | 0x012 | 0x024 | 0x025 => (&[first, second, third], &[81], &[12, 87]),
            // PRMT, SHF, FFMA, DFMA and DADD, then SEL, FSEL, FMUL, FADD, DMUL and VIADD.
            0x016 | 0x019 | 0x023 | 0x02b | 0x029 => (&[first, second, third], &[], &[]),
            0x007 | 0x008 | 0x020 | 0x021 | 0x028 | 0x036 => (&[first, second], &[], &[]),
            // IABS, conversions and MUFU, then loads.
            0x013 | 0x045 | 0x104..=0x108 | 0x110..=0x113 => (&[second, second + 1], &[], &[]),
            0x180..=0x184 => (&[first, first + 1], &[], &[]),
            _ => return false,
        };
        let is_read =
            |predicate| predicate != PREDICATES.into() && read.iter().any(|&at| self.bits(at, 3) == predicate);
        !sources.iter().any(|&source| source < ZERO && self.may_write_register(source))
            && !written.iter().any(|&at| is_read(self.bits(at, 3)))
    }

    /// Stores, reductions, fences, cache control, NOP and BSSY, which have no result.
    fn is_quiet(self) -> bool {
        matches!(self.operation(), 0x185..=0x188 | 0x18e | 0x1a6 | 0x18f | 0x192 | 0x1ab | 0x118 | 0x145 | 0x147)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_branch_reaches_back_as_far_as_nvdisasm_says() {
        // sm_90, at 0x1ba0: BRA 0x1a90
        assert_eq!(Sass(0x003fde000383ffff_fffffffc00b87947).reach_back(), 0x1bb0 - 0x1a90);
        // sm_90, at 0x1af0: @P0 BRA 0x1bb0
        assert_eq!(Sass(0x003fde0003800000_00000000002c0947).reach_back(), 0);
    }

    #[test]
    fn a_branch_leads_where_nvdisasm_says() {
        for (generation, encoded, at, target) in [
            (75, 0x000fea000383ffff_fffffe8000008947, 0x27c0, 0x2650),
            (89, 0x000fea000383ffff_fffffe500000b947, 0x26c0, 0x2520),
            (90, 0x003fde0003800000_00000000002c0947, 0x1af0, 0x1bb0),
            (120, 0x000fea000383ffff_fffffffc00940947, 0x33d0, 0x3230),
        ] {
            assert_eq!(Sass(encoded).branch_offset(generation), Some(target - at - 16), "sm_{generation}");
        }
    }

    #[test]
    fn an_instruction_that_reads_its_own_result_must_not_run_twice() {
        for (encoded, listing, is_idempotent) in [
            (0x003fde0007ffe0ff_00000002030c7210, "IADD3 R12, R3, R2, RZ", true),
            (0x001fe2000f8e0200_0000000409097c24, "IMAD R9, R9, UR4, R0", false),
            (0x003fde0003f02270_000000ff0000720c, "ISETP.EQ.AND P0, PT, R0, RZ, PT", true),
            (0x000fc60000702270_000000010800780c, "ISETP.EQ.AND P0, PT, R8, 0x1, P0", false),
            (0x003fde0003f01300_000000050300720c, "ISETP.LT.AND.EX P0, PT, R3, R5, PT, P0", false),
            (0x000f2200001ee900_0000140006007381, "LDG.E.SYS R0, [R6+0x14]", true),
            (0x00321e000c101900_0000000404047980, "LD.E R4, desc[UR4][R4.64]", false),
            (0x000ea200081ee1c6_00000c020809798a, "ATOM.E.ADD.STRONG.GPU PT, R9, [R8.64+0xc], R2", false),
            (0x003fde0000000f00_0000000200027202, "MOV R2, R2", true),
        ] {
            assert_eq!(Sass(encoded).is_idempotent(), is_idempotent, "{listing}");
        }
    }

    /// Each row is an instruction as ptxas encoded it, and what nvdisasm makes of it.
    #[test]
    fn address_operands_agree_with_nvdisasm() {
        for (encoded, expected) in [
            // sm_75: LDG.E.SYS R0, [R6+0x14]
            (0x000f2200001ee900_0000140006007381, Some("Global R6*1+20 Some(4)")),
            // sm_75: STG.E.U8.SYS [R16.64+UR4], R19
            (0x0041e8000c10e104_0000001310007986, None),
            // sm_75: STS.64 [R3.X8+0xfa0], R12
            (0x008fe80000008a00_000fa00c03007388, Some("Shared R3*8+4000 Some(8)")),
            // sm_80: STG.E [R4.64+-0xc], R9
            (0x0041f4000c101906_fffff40904007986, Some("Global R4*1-12 Some(4)")),
            // sm_80: ATOM.E.ADD.STRONG.GPU PT, R9, [R8.64+0xc], R2
            (0x000ea200081ee1c6_00000c020809798a, Some("Generic R8*1+12 None")),
            // sm_90: LDG.E.128 R4, desc[UR4][R4.64]
            (0x000f22000c1e1d00_0000000404047981, Some("Global R4*1+0 Some(16)")),
            // sm_90: STL [R27], R0
            (0x000fe80000100800_000000001b007387, Some("Private R27*1+0 Some(4)")),
            // sm_120: STG.E.U8 desc[UR4][R14.64+-0x3], R19
            (0x0203e8000c101104_fffffd130e007986, Some("Global R14*1-3 Some(1)")),
            // sm_120: ATOMG.E.ADD.STRONG.GPU PT, R21, desc[UR4][R20.64+0x4], R4
            (0x002f2200081ef104_80000404141579a8, Some("Global R20*1+4 None")),
        ] {
            let shown = Sass(encoded).access().map(|Access { space, base, scale, offset, size, .. }| {
                format!("{space:?} R{base}*{scale}{offset:+} {size:?}")
            });
            assert_eq!(shown.as_deref(), expected, "{encoded:#x}");
        }
    }
}
