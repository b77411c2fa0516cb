//! Instructions, as far as their text tells what they do. The text is the same in kind from gfx9 to gfx12, where the
//! encodings are not.

use lanescope_target::Pc;

/// Scalar registers go by their numbers as operands.
pub const RETURN_ADDRESS: u8 = 30;
pub const STACK_POINTER: u8 = 32;
pub const FRAME_POINTER: u8 = 33;
pub const VCC: u8 = 106;
pub const EXEC: u8 = 126;

/// Registers are given as the first and how many.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    Scalar(u8, u8),
    Vector(u8, u8),
    Number(i64),
    Other,
}

#[derive(Debug)]
pub struct Instruction {
    pub pc: Pc,
    pub bytes: Vec<u8>,
    pub text: String,
    pub operands: Vec<Operand>,
}

/// How an instruction names global or generic memory.
#[derive(Debug, PartialEq, Eq)]
pub struct Transfer {
    /// These add up to the address, with the offset.
    pub address: [Operand; 2],
    pub offset: i64,
    pub size: u64,
    pub is_write: bool,
    /// Whether its result has taken the place of its address.
    pub loses_address: bool,
}

impl Instruction {
    pub fn new(pc: Pc, bytes: Vec<u8>, text: String) -> Self {
        let first = text.split("::").next().unwrap_or_default();
        Self { pc, bytes, operands: operands(first), text }
    }

    pub fn mnemonic(&self) -> &str {
        self.text.split_whitespace().next().unwrap_or_default()
    }

    pub fn end(&self) -> Pc {
        Pc(self.pc.0 + self.bytes.len() as u64)
    }

    pub fn is_call(&self) -> bool {
        matches!(self.mnemonic(), "s_swappc_b64" | "s_call_b64")
    }

    /// gfx12 signals first, which waits for nobody.
    pub fn is_barrier(&self) -> bool {
        matches!(self.mnemonic(), "s_barrier" | "s_barrier_wait")
    }

    pub fn falls_through(&self) -> bool {
        !matches!(self.mnemonic(), "s_branch" | "s_setpc_b64" | "s_endpgm")
    }

    pub fn branch_target(&self) -> Option<Pc> {
        let is_branch = self.mnemonic() == "s_branch" || self.mnemonic().starts_with("s_cbranch_");
        let words = i16::from_le_bytes(*self.bytes.first_chunk().filter(|_| is_branch)?);
        Some(Pc(self.end().0.wrapping_add_signed(4 * i64::from(words))))
    }

    pub fn offset(&self) -> i64 {
        self.text.split_whitespace().find_map(|word| number(word.strip_prefix("offset:")?)).unwrap_or(0)
    }

    /// The registers that it may change.
    pub fn results(&self) -> Vec<Operand> {
        const READERS: [&str; 7] = ["s_cmp", "s_bitcmp", "s_cbranch", "s_setpc", "s_wait", "s_barrier", "ds_write"];
        const TWO_RESULTS: [&str; 5] = ["_co_", "v_div_scale", "v_mad_u64", "v_mad_i64", "v_swap"];
        let name = self.mnemonic();
        let count = match () {
            () if name.contains("_store") || READERS.iter().any(|start| name.starts_with(start)) => 0,
            () if name.starts_with("v_") && TWO_RESULTS.iter().any(|part| name.contains(part)) => 2,
            () => 1,
        };
        let partner = self.text.split_once("::").and_then(|(_, second)| operands(second).first().copied());
        self.operands.iter().copied().take(count).chain(partner).collect()
    }

    pub fn transfer(&self) -> Option<Transfer> {
        let (name, operands) = (self.mnemonic(), &self.operands[..]);
        let is_load = name.contains("_load_");
        let (result, address) = match (name.split('_').next()?, is_load, operands) {
            ("flat", true, &[result, address]) => (Some(result), [address, Operand::Other]),
            ("flat", false, [result @ .., address, _]) => (result.first().copied(), [*address, Operand::Other]),
            ("global" | "s", true, &[result, first, second]) => (Some(result), [first, second]),
            ("global", false, [result @ .., address, _, base]) => (result.first().copied(), [*address, *base]),
            _ => return None,
        };
        let loses_address = result.is_some_and(|result| address.iter().any(|part| part.overlaps(result)));
        Some(Transfer { address, offset: self.offset(), size: size_in(name)?, is_write: !is_load, loses_address })
    }
}

impl Operand {
    fn overlaps(self, other: Self) -> bool {
        match (self, other) {
            (Self::Scalar(a, m), Self::Scalar(b, n)) | (Self::Vector(a, m), Self::Vector(b, n)) => {
                a.checked_sub(b).map_or_else(|| b - a < m, |above| above < n)
            }
            _ => false,
        }
    }
}

fn size_in(mnemonic: &str) -> Option<u64> {
    let size = |part: &str| match part {
        "byte" | "ubyte" | "sbyte" => Some(1),
        "short" | "ushort" | "sshort" => Some(2),
        "dword" => Some(4),
        "x2" => Some(8),
        _ => match part.strip_prefix("dwordx") {
            Some(words) => Some(4 * words.parse::<u64>().ok()?),
            None => Some(part.strip_prefix(['b', 'u', 'i', 'f'])?.parse::<u64>().ok()? / 8),
        },
    };
    mnemonic.rsplit('_').find_map(size).or(mnemonic.contains("_atomic_").then_some(4))
}

fn operands(text: &str) -> Vec<Operand> {
    let list = text.trim().split_once(' ').map(|(_, list)| list.split(", "));
    list.into_iter().flatten().map(|item| operand(item.split(' ').next().unwrap_or_default())).collect()
}

fn operand(text: &str) -> Operand {
    let registers = |numbers: &str| match numbers.strip_prefix('[') {
        Some(range) => {
            let (first, last) = range.strip_suffix(']')?.split_once(':')?;
            let first: u8 = first.parse().ok()?;
            Some((first, last.parse::<u8>().ok()?.checked_sub(first)?.checked_add(1)?))
        }
        None => Some((numbers.split('.').next()?.parse().ok()?, 1)),
    };
    match text {
        "vcc" => Operand::Scalar(VCC, 2),
        "vcc_lo" => Operand::Scalar(VCC, 1),
        "vcc_hi" => Operand::Scalar(VCC + 1, 1),
        "exec" => Operand::Scalar(EXEC, 2),
        "exec_lo" => Operand::Scalar(EXEC, 1),
        "exec_hi" => Operand::Scalar(EXEC + 1, 1),
        _ if let Some((first, count)) = text.strip_prefix('s').and_then(registers) => Operand::Scalar(first, count),
        _ if let Some((first, count)) = text.strip_prefix('v').and_then(registers) => Operand::Vector(first, count),
        _ => number(text).map_or(Operand::Other, Operand::Number),
    }
}

fn number(text: &str) -> Option<i64> {
    let text = text.strip_prefix("lit(").and_then(|rest| rest.strip_suffix(')')).unwrap_or(text);
    let (sign, text) = text.strip_prefix('-').map_or((1, text), |rest| (-1, rest));
    text.strip_prefix("0x")
        .map_or_else(|| text.parse(), |digits| i64::from_str_radix(digits, 16))
        .ok()
        .map(|n| sign * n)
}

#[cfg(test)]
mod tests {
    use super::Operand::{Number, Other, Scalar, Vector};
    use super::*;

    fn parsed(text: &str) -> Instruction {
        Instruction::new(Pc(0), vec![0; 4], text.into())
    }

    #[test]
    fn an_access_is_read_in_each_generations_spelling() {
        let read =
            |text| parsed(text).transfer().map(|it| (it.address, it.offset, it.size, it.is_write, it.loses_address));
        assert_eq!(read("flat_store_b32 v[0:1], v2"), Some(([Vector(0, 2), Other], 0, 4, true, false)));
        assert_eq!(read("flat_load_ubyte v1, v[0:1] offset:3"), Some(([Vector(0, 2), Other], 3, 1, false, true)));
        assert_eq!(
            read("global_store_dwordx4 v0, v[2:5], s[6:7] offset:-16"),
            Some(([Vector(0, 1), Scalar(6, 2)], -16, 16, true, false))
        );
        assert_eq!(
            read("global_atomic_add_x2 v[4:5], v[0:1], v[2:3], off glc"),
            Some(([Vector(0, 2), Other], 0, 8, true, false))
        );
        assert_eq!(read("s_load_b64 s[2:3], s[0:1], 0x10"), Some(([Scalar(0, 2), Number(16)], 0, 8, false, false)));
        assert_eq!(read("scratch_load_b32 v0, off, s33"), None);
    }

    #[test]
    fn second_results_count() {
        assert_eq!(parsed("v_add_co_u32 v0, s4, v1, v2").results(), [Vector(0, 1), Scalar(4, 1)]);
        assert_eq!(parsed("s_add_co_i32 s0, s33, 4").results(), [Scalar(0, 1)]);
        assert_eq!(parsed("v_dual_mov_b32 v0, 0 :: v_dual_mov_b32 v41, s2").results(), [Vector(0, 1), Vector(41, 1)]);
        assert_eq!(parsed("s_cmp_lg_u32 s2, s6").results(), []);
    }
}
