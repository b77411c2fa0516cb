//! Where a function keeps what it was called with, found by following its instructions.
//!
//! Upstream LLVM writes no unwind tables for these GPUs, and no table says which lanes wait inside a function. Scalar
//! registers are saved in other ones or in single lanes of a vector register, which may in turn be saved on the stack.

use std::collections::{BTreeMap, BTreeSet};

use super::instruction::{EXEC, FRAME_POINTER, Instruction, Operand, STACK_POINTER};

/// Every convention has a callee keep these vector registers.
const KEPT_VECTORS: std::ops::Range<u8> = 40..48;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value {
    /// What a scalar register held at the entry, plus a constant.
    Entry(u8, i32),
    /// The lower or upper 32 bits of a mask of lanes that are all in this call.
    Lanes { is_upper: bool },
}

/// A word of each lane's stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Slot {
    /// From the stack pointer at the entry, in a register that counts the bytes of the whole wave.
    pub wave_bytes: Option<i32>,
    pub lane_bytes: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Spot {
    Scalar(u8),
    Lane(u8, u8),
    Slot(Slot, u8),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Row {
    /// The vector register whose value at the entry the other lanes hold.
    entry: Option<u8>,
    /// Whether it was saved for only the lanes that are in the call. The register then keeps the rest.
    is_partial: bool,
    lanes: BTreeMap<u8, Option<Value>>,
}

impl Row {
    fn untouched(register: u8) -> Self {
        Self { entry: Some(register), ..Self::default() }
    }

    fn meet(&mut self, other: &Self) {
        self.entry = self.entry.filter(|_| (self.entry, self.is_partial) == (other.entry, other.is_partial));
        for &lane in other.lanes.keys() {
            self.lanes.entry(lane).or_default();
        }
        for (lane, value) in &mut self.lanes {
            *value = value.filter(|_| other.lanes.get(lane) == Some(value));
        }
    }

    fn values(&self) -> impl Iterator<Item = (u8, Value)> {
        self.lanes.iter().filter_map(|(&lane, &value)| Some((lane, value?)))
    }
}

/// What is known before one instruction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Saves {
    scalars: BTreeMap<u8, Value>,
    /// One that is not here is untouched.
    vectors: BTreeMap<u8, Row>,
    slots: BTreeMap<Slot, Row>,
    exec: Exec,
}

/// A spill switches on lanes that are not running the program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Exec {
    Own,
    All,
    Other,
}

/// For each instruction, the scalar register that holds the running lanes: EXEC, but for the length of a spill.
pub fn mask_holders(instructions: &[Instruction]) -> Vec<u8> {
    let (mut holder, mut latest_copy) = (EXEC, EXEC);
    let before = |instruction: &Instruction| {
        let before = holder;
        match (instruction.mnemonic().rsplit_once('_').map_or("", |(stem, _)| stem), &instruction.operands[..]) {
            ("s_or_saveexec" | "s_xor_saveexec", &[Operand::Scalar(copy, _), Operand::Number(-1)]) => holder = copy,
            ("s_mov", &[Operand::Scalar(copy, _), Operand::Scalar(EXEC, _)]) => latest_copy = copy,
            ("s_mov", &[Operand::Scalar(EXEC, _), Operand::Number(1.. | -1)]) if holder == EXEC => holder = latest_copy,
            ("s_mov", &[Operand::Scalar(EXEC, _), Operand::Scalar(..)]) => (holder, latest_copy) = (EXEC, EXEC),
            _ => {}
        }
        before
    };
    instructions.iter().map(before).collect()
}

/// What is known at each place where paths meet, by the number of its instruction.
pub struct Analysis(BTreeMap<usize, Option<Saves>>);

impl Analysis {
    pub fn new(instructions: &[Instruction]) -> Self {
        let target =
            |branch: &Instruction| instructions.binary_search_by_key(&branch.branch_target()?, |it| it.pc).ok();
        let mut known: BTreeMap<_, Option<Saves>> =
            instructions.iter().filter_map(target).map(|at| (at, None)).collect();
        known.insert(0, Some(Saves::at_entry()));
        let mut pending = BTreeSet::from([0]);
        while let Some(start) = pending.pop_first() {
            let Some(mut saves) = known[&start].clone() else { continue };
            for (index, instruction) in instructions.iter().enumerate().skip(start) {
                saves.run(instruction);
                let next = Some(index + 1).filter(|next| instruction.falls_through() && known.contains_key(next));
                for successor in target(instruction).into_iter().chain(next) {
                    let old = known.entry(successor).or_default();
                    let new = Some(old.as_ref().map_or_else(|| saves.clone(), |old| old.meet(&saves)));
                    if *old != new {
                        *old = new;
                        pending.insert(successor);
                    }
                }
                if next.is_some() || !instruction.falls_through() {
                    break;
                }
            }
        }
        Self(known)
    }

    /// `None` where only a jump through a register leads.
    pub fn before(&self, instructions: &[Instruction], index: usize) -> Option<Saves> {
        let (&start, saves) = self.0.range(..=index).next_back()?;
        let mut saves = saves.clone()?;
        for instruction in &instructions[start..index] {
            instruction.falls_through().then(|| saves.run(instruction))?;
        }
        Some(saves)
    }
}

impl Saves {
    fn at_entry() -> Self {
        let own = (0..EXEC).map(|register| (register, Value::Entry(register, 0)));
        Self { scalars: own.collect(), vectors: BTreeMap::new(), slots: BTreeMap::new(), exec: Exec::Own }
    }

    /// All that is known, in the order of how surely a call has left it alone.
    pub fn values(&self) -> impl Iterator<Item = (Spot, Value)> {
        let scalar = |(&register, &value): (&u8, &Value)| (Spot::Scalar(register), value);
        let stack = self.scalars.range(STACK_POINTER..=FRAME_POINTER).map(scalar);
        let slots =
            self.slots.iter().flat_map(|(&slot, row)| row.values().map(move |(lane, it)| (Spot::Slot(slot, lane), it)));
        let lanes =
            self.vectors.iter().flat_map(|(&at, row)| row.values().map(move |(lane, it)| (Spot::Lane(at, lane), it)));
        stack.chain(slots).chain(lanes).chain(self.scalars.iter().map(scalar))
    }

    /// Where one lane of a vector register's value at the entry is.
    pub fn entry_lane(&self, register: u8, lane: u8, is_in_call: bool) -> Option<Spot> {
        let holds = |row: &Row| row.entry == Some(register) && !row.lanes.contains_key(&lane);
        match self.slots.iter().find(|(_, row)| holds(row)) {
            Some((&slot, row)) if is_in_call || !row.is_partial => Some(Spot::Slot(slot, lane)),
            Some(_) => Some(Spot::Lane(register, lane)),
            None => holds(&self.row(register)).then_some(Spot::Lane(register, lane)),
        }
    }

    fn meet(&self, other: &Self) -> Self {
        let mut met = self.clone();
        met.scalars.retain(|register, value| other.scalars.get(register) == Some(value));
        for &register in self.vectors.keys().chain(other.vectors.keys()) {
            met.row_mut(register).meet(&other.row(register));
        }
        met.slots.retain(|slot, row| other.slots.get(slot).map(|other| row.meet(other)).is_some());
        met
    }

    fn row(&self, register: u8) -> Row {
        self.vectors.get(&register).cloned().unwrap_or_else(|| Row::untouched(register))
    }

    fn row_mut(&mut self, register: u8) -> &mut Row {
        self.vectors.entry(register).or_insert_with(|| Row::untouched(register))
    }

    /// One of an operand's words.
    fn value(&self, operand: Operand, word: u8) -> Option<Value> {
        match operand {
            Operand::Scalar(first @ EXEC.., _) if self.exec == Exec::Own => {
                Some(Value::Lanes { is_upper: first > EXEC || word > 0 })
            }
            Operand::Scalar(first, _) => self.scalars.get(&first.checked_add(word)?).copied(),
            Operand::Number(0) => Some(Value::Lanes { is_upper: word > 0 }),
            _ => None,
        }
    }

    /// Follows one instruction.
    pub fn run(&mut self, instruction: &Instruction) {
        let (name, operands) = (instruction.mnemonic(), &instruction.operands[..]);
        match (name, operands) {
            ("v_writelane_b32", &[Operand::Vector(register, _), source, Operand::Number(lane)]) => {
                let value = self.value(source, 0);
                self.row_mut(register).lanes.insert(lane as u8, value);
            }
            ("scratch_store_b32" | "scratch_store_dword", &[Operand::Other, Operand::Vector(register, _), base])
            | ("buffer_store_dword", &[Operand::Vector(register, _), Operand::Other, _, base]) => {
                self.store(self.slot(instruction, base), register);
            }
            ("scratch_load_b32" | "scratch_load_dword", &[Operand::Vector(register, _), Operand::Other, base])
            | ("buffer_load_dword", &[Operand::Vector(register, _), Operand::Other, _, base]) => {
                let saved = self.slot(instruction, base).and_then(|slot| self.slots.get(&slot));
                *self.row_mut(register) = saved.filter(|_| self.exec == Exec::All).cloned().unwrap_or_default();
            }
            _ => self.compute(instruction),
        }
        if instruction.is_call() {
            // A mask that is needed no more may be left where the callee overwrites it.
            let is_mask = |value: &Value| matches!(value, Value::Lanes { .. });
            self.scalars.retain(|_, value| !is_mask(value));
            for (_, row) in self.vectors.iter_mut().filter(|(register, _)| !KEPT_VECTORS.contains(register)) {
                row.lanes.values_mut().for_each(|value| *value = value.filter(|value| !is_mask(value)));
            }
        }
    }

    fn slot(&self, instruction: &Instruction, base: Operand) -> Option<Slot> {
        let Value::Entry(STACK_POINTER, base) = self.value(base, 0)? else { return None };
        let offset = instruction.offset() as i32;
        Some(match instruction.mnemonic().starts_with("buffer") {
            true => Slot { wave_bytes: Some(base), lane_bytes: offset },
            false => Slot { wave_bytes: None, lane_bytes: base.wrapping_add(offset) },
        })
    }

    fn store(&mut self, slot: Option<Slot>, register: u8) {
        let (Some(slot), row) = (slot, self.row(register)) else { return };
        match self.exec {
            Exec::All => self.slots.insert(slot, row),
            Exec::Own if row == Row::untouched(register) => self.slots.insert(slot, Row { is_partial: true, ..row }),
            _ => self.slots.remove(&slot),
        };
    }

    fn compute(&mut self, instruction: &Instruction) {
        let words = [0, 1].map(|word| self.result(instruction, word));
        for (index, result) in instruction.results().into_iter().enumerate() {
            match result {
                Operand::Scalar(EXEC.., _) | Operand::Number(_) | Operand::Other => {}
                Operand::Scalar(first, count) => {
                    for (word, register) in (first..first.saturating_add(count)).enumerate() {
                        match words.get(word).copied().flatten().filter(|_| index == 0) {
                            Some(value) => self.scalars.insert(register, value),
                            None => self.scalars.remove(&register),
                        };
                    }
                }
                Operand::Vector(first, count) => {
                    (first..=first.saturating_add(count - 1))
                        .for_each(|register| *self.row_mut(register) = Row::default());
                }
            }
        }
        let name = instruction.mnemonic();
        self.exec = match instruction.operands[..] {
            [_, Operand::Number(-1)] if name.starts_with("s_or_saveexec") => Exec::All,
            [_, Operand::Number(-1)] if name.starts_with("s_xor_saveexec") => Exec::Other,
            [Operand::Scalar(EXEC, _), Operand::Number(-1)] => Exec::All,
            [Operand::Scalar(EXEC, _), Operand::Number(1..)] => Exec::Other,
            [Operand::Scalar(EXEC, _), Operand::Scalar(..)] => Exec::Own,
            _ => self.exec,
        };
    }

    /// One word of a scalar result.
    fn result(&self, instruction: &Instruction, word: u8) -> Option<Value> {
        let name = instruction.mnemonic();
        let stem = name.rsplit_once('_')?.0;
        let mask = |operand| self.value(operand, word).filter(|value| matches!(value, Value::Lanes { .. }));
        let plus = |operand, amount: i64| match self.value(operand, word)? {
            Value::Entry(register, sum) => Some(Value::Entry(register, sum.wrapping_add(amount as i32))),
            Value::Lanes { .. } => None,
        };
        match (stem, &instruction.operands[..]) {
            _ if name.contains("_saveexec_") || name.starts_with("v_cmp_") => mask(Operand::Scalar(EXEC, 2)),
            ("s_mov", &[_, source]) => self.value(source, word),
            ("v_readlane", &[_, Operand::Vector(register, _), Operand::Number(lane)]) => {
                *self.vectors.get(&register)?.lanes.get(&(lane as u8))?
            }
            ("s_add" | "s_add_co", &[_, source, Operand::Number(amount)]) => plus(source, amount),
            ("s_sub" | "s_sub_co", &[_, source, Operand::Number(amount)]) => plus(source, -amount),
            ("s_addk" | "s_addk_co", &[source, Operand::Number(amount)]) => plus(source, (amount as i16).into()),
            ("s_and", &[_, first, second]) => mask(first).or(mask(second)),
            ("s_andn2" | "s_and_not1", &[_, first, _]) => mask(first),
            ("s_or" | "s_xor", &[_, first, second]) => mask(first).filter(|&value| Some(value) == mask(second)),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use lanescope_target::Pc;

    use super::*;

    /// A branch's operand is its distance in instructions.
    fn function(text: &str) -> Vec<Instruction> {
        let instruction = |(index, text): (usize, &str)| {
            let distance = text.rsplit(' ').next().and_then(|last| last.parse::<i32>().ok()).unwrap_or(0);
            Instruction::new(Pc(4 * index as u64), distance.to_le_bytes().into(), text.trim().into())
        };
        text.lines().enumerate().map(instruction).collect()
    }

    fn at_end(text: &str) -> Saves {
        let instructions = function(text);
        Analysis::new(&instructions).before(&instructions, instructions.len() - 1).unwrap()
    }

    fn spot_of(saves: &Saves, wanted: Value) -> Option<Spot> {
        saves.values().find(|(_, value)| *value == wanted).map(|(spot, _)| spot)
    }

    const WAVE64_CALLER: &str = "s_mov_b32 s16, s33
        s_mov_b32 s33, s32
        s_or_saveexec_b64 s[18:19], -1
        buffer_store_dword v40, off, s[0:3], s33 offset:8
        s_mov_b64 exec, s[18:19]
        buffer_store_dword v41, off, s[0:3], s33
        v_writelane_b32 v40, s16, 2
        s_addk_i32 s32, 0x400
        v_writelane_b32 v40, s30, 0
        v_mov_b32_e32 v41, v0
        s_swappc_b64 s[30:31], s[4:5]
        s_nop 0";

    #[test]
    fn a_caller_on_gfx9_keeps_its_return_address_in_a_lane_and_that_register_on_the_stack() {
        let saves = at_end(WAVE64_CALLER);
        assert_eq!(spot_of(&saves, Value::Entry(30, 0)), Some(Spot::Lane(40, 0)));
        assert_eq!(spot_of(&saves, Value::Entry(33, 0)), Some(Spot::Lane(40, 2)));
        assert_eq!(spot_of(&saves, Value::Entry(32, 0x400)), Some(Spot::Scalar(32)));
        let slot = |lane_bytes| Slot { wave_bytes: Some(0), lane_bytes };
        assert_eq!(saves.entry_lane(40, 1, false), Some(Spot::Slot(slot(8), 1)));
        assert_eq!(saves.entry_lane(41, 1, true), Some(Spot::Slot(slot(0), 1)));
        assert_eq!(saves.entry_lane(41, 1, false), Some(Spot::Lane(41, 1)));
        assert_eq!(spot_of(&saves, Value::Lanes { is_upper: true }), None);
    }

    #[test]
    fn the_mask_is_elsewhere_for_the_length_of_a_spill() {
        assert_eq!(mask_holders(&function(WAVE64_CALLER))[2..6], [EXEC, 18, 18, EXEC]);
    }

    #[test]
    fn a_register_that_a_loop_overwrites_is_lost_at_its_head() {
        let instructions = function("s_mov_b32 s4, s30\ns_nop 0\ns_mov_b32 s30, s5\ns_cbranch_scc1 -3\ns_nop 0");
        let saves = Analysis::new(&instructions).before(&instructions, 1).unwrap();
        let spots: Vec<_> = saves.values().filter(|(_, value)| *value == Value::Entry(30, 0)).collect();
        assert_eq!(spots, [(Spot::Scalar(4), Value::Entry(30, 0))]);
    }

    #[test]
    fn lanes_that_wait_for_the_else_side_are_in_the_call() {
        let saves = at_end("s_and_saveexec_b64 s[4:5], vcc\ns_xor_b64 s[4:5], exec, s[4:5]\ns_nop 0");
        assert_eq!(spot_of(&saves, Value::Lanes { is_upper: false }), Some(Spot::Scalar(4)));
        assert_eq!(spot_of(&saves, Value::Lanes { is_upper: true }), Some(Spot::Scalar(5)));
    }
}
