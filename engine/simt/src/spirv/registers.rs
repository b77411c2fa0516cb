//! SPIR-V's values as the registers that a debugger reads and writes.

use lanescope_target::{Column, Lane, LaneMask, Pc, Register, RegisterGroup, RegisterInfo, RegisterKind, Unavailable};

use super::code::{Code, Home, Value, scalars};
use super::constants::Evaluator;
use super::types::Kind;
use crate::isa::{Held, Kernel};
use crate::memory::word_into;
use crate::paths::Position;
use crate::wave::WaveState;

impl Code {
    pub fn read_value(&self, wave: &WaveState, lanes: LaneMask, register: Register) -> Column {
        let uniform = |bytes: &[u8]| {
            let mut column = Column::new(bytes.len(), lanes);
            lanes.iter().for_each(|lane| column.slot(lane).copy_from_slice(bytes));
            column
        };
        let Some(value) = self.values.get(&register) else {
            let module = self.linked.module_at(register.0);
            let constant = module.and_then(|module| Evaluator::new(module).bytes(module.relative(register.0)?));
            return constant
                .map_or_else(|| Column::unavailable(lanes, Unavailable::OptimizedOut), |bytes| uniform(&bytes));
        };
        let slot = match value.home {
            Home::Address(address) => return Column::of_words(8, lanes, |_| address),
            Home::Columns { slot, .. } => slot,
        };
        let mut column = Column::new(value.ty.size as usize, lanes);
        if !(lanes - wave.paths.live).is_empty() {
            column.fail(lanes - wave.paths.live, Unavailable::Exited);
        }
        for position in wave.paths.positions() {
            if let Err(why) = self.check_computed(value, position) {
                column.fail(position.lanes & lanes, why);
                continue;
            }
            for lane in (position.lanes & lanes).iter() {
                let bytes = column.slot(lane);
                for (field, source) in value.ty.fields().iter().zip(slot.iter()) {
                    let place = &mut bytes[field.offset as usize..][..field.size.into()];
                    word_into(place, wave.columns.get(source, lane.index()));
                }
            }
        }
        column
    }

    #[inline]
    pub fn hold_value(&self, wave: &WaveState, lanes: LaneMask, register: Register, size: usize) -> Option<Held> {
        let value = self.values.get(&register)?;
        let slot = match value.home {
            Home::Address(address) => return (size == 8).then_some(Held::Same(address)),
            Home::Columns { slot, .. } => slot,
        };
        let position = wave.paths.position_of(lanes.lowest()?).filter(|it| (lanes - it.lanes).is_empty())?;
        let is_scalar = slot.len == 1 && value.ty.size == size as u64;
        (is_scalar && self.check_computed(value, position).is_ok()).then_some(Held::Column(slot.first))
    }

    /// A value counts as computed only where every way there passes its instruction.
    fn check_computed(&self, value: &Value, position: Position<'_>) -> Result<(), Unavailable> {
        let Home::Columns { function, block, since, .. } = value.home else { return Ok(()) };
        let function = &self.functions[function];
        let op = function.place_of(position).ok_or(Unavailable::NotSaved)?;
        let current = function.block_of(op);
        let computed = if current == block { op >= since } else { function.flow.follows(current, block) };
        if computed { Ok(()) } else { Err(Unavailable::Unwritten) }
    }

    pub fn write_value(
        &self,
        wave: &mut WaveState,
        lane: Lane,
        register: Register,
        offset: usize,
        bytes: &[u8],
    ) -> Result<(), Unavailable> {
        let mut whole = self.read_value(wave, LaneMask::only(lane), register).get(lane)?.to_vec();
        let Some(Value { ty, home: Home::Columns { slot, .. } }) = self.values.get(&register) else {
            return Err(Unavailable::other("the compiler made this value a constant"));
        };
        let part = whole.get_mut(offset..).and_then(|rest| rest.get_mut(..bytes.len()));
        part.ok_or_else(|| Unavailable::other("the value does not fit in the register"))?.copy_from_slice(bytes);
        slot.iter().zip(scalars(ty, &whole)).for_each(|(column, word)| wave.columns.set(column, lane.index(), word));
        Ok(())
    }

    /// The parameters, variables and results of the function that holds `pc`.
    pub fn list_values(&self, pc: Pc) -> Vec<RegisterGroup> {
        let before = self.by_pc.partition_point(|&op| self.pc(op) <= pc).checked_sub(1).map(|index| self.by_pc[index]);
        let function = before.and_then(|op| self.functions.iter().find(|function| function.ops.contains(&op)));
        let describe = |register: &Register| {
            let Value { ty, home } = self.values.get(register)?;
            let kind = match ty.element().kind {
                Kind::Int(_) | Kind::Bool => RegisterKind::Integer,
                Kind::Float(_) => RegisterKind::Float,
                _ => RegisterKind::Bits,
            };
            Some(RegisterInfo {
                register: *register,
                name: format!("%{}", register.0 as u32),
                size: Some(ty.size as usize).filter(|&size| size > 0)?,
                kind,
                element_size: ty.fields().first()?.size.next_power_of_two().into(),
                per_lane: matches!(home, Home::Columns { .. }),
            })
        };
        let all = function.into_iter().flat_map(|function| &function.registers).filter_map(describe);
        let (values, addresses): (Vec<_>, Vec<_>) = all.partition(|info| info.per_lane);
        let groups = [("Values", values), ("Private addresses", addresses)].into_iter();
        let groups = groups.filter(|(_, registers)| !registers.is_empty());
        groups.map(|(name, registers)| RegisterGroup { name: name.to_owned(), registers }).collect()
    }
}
