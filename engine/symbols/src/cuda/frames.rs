//! Reads a cubin's call frame information. gimli cannot: its register numbers have 16 bits, and these have 32.

use std::collections::BTreeMap;
use std::ops::Range;

use gimli::{DwCfa, Format, Reader, constants as dw};
use lanescope_target::Register;

use super::registers::STACK_POINTER;
use crate::bytes::Slice;
use crate::elf::Elf;
use crate::location::{Expression, Op, decode};
use crate::unwind::Rules;

pub(super) struct FrameTable {
    section: Slice,
    /// In address order.
    functions: Vec<Description>,
}

struct Description {
    range: Range<u64>,
    common: usize,
    instructions: Slice,
}

#[derive(Clone, Default)]
struct Row {
    cfa: (u64, i64),
    registers: BTreeMap<u64, Expression>,
}

struct Interpreter {
    code_factor: u64,
    data_factor: i64,
    address: u64,
    initial: Row,
    row: Row,
    remembered: Vec<Row>,
}

/// Compilers remember a state or two.
const MAX_REMEMBERED: usize = 64;

/// Splits off one entry, and gives its first field: `None` in a common entry, and else the offset of one.
fn next_entry(input: &mut Slice) -> gimli::Result<(Option<usize>, Slice)> {
    let (length, format) = input.read_initial_length()?;
    let mut entry = input.split(length)?;
    let common = entry.read_offset(format)?;
    let marker = if format == Format::Dwarf64 { usize::MAX } else { u32::MAX as usize };
    Ok(((common != marker).then_some(common), entry))
}

impl FrameTable {
    pub fn read(elf: &Elf) -> Self {
        let (section, mut functions) = (elf.section(".debug_frame"), Vec::new());
        let mut input = section.clone();
        let mut read = || {
            while !input.is_empty() {
                if let (Some(common), mut instructions) = next_entry(&mut input)? {
                    let (start, size) = (instructions.read_u64()?, instructions.read_u64()?);
                    functions.push(Description { range: start..start.saturating_add(size), common, instructions });
                }
            }
            gimli::Result::Ok(())
        };
        elf.warnings.check("unwind table", read());
        functions.sort_by_key(|function| function.range.start);
        Self { section, functions }
    }

    pub fn rules(&self, address: u64) -> Option<gimli::Result<Rules>> {
        let before = &self.functions[..self.functions.partition_point(|function| function.range.start <= address)];
        before
            .last()
            .filter(|function| function.range.contains(&address))
            .map(|function| self.interpret(function, address))
    }

    fn interpret(&self, function: &Description, address: u64) -> gimli::Result<Rules> {
        let mut input = self.section.clone();
        input.skip(function.common)?;
        let (_, mut common) = next_entry(&mut input)?;
        let version = common.read_u8()?;
        if version != 3 || !common.read_null_terminated_slice()?.is_empty() {
            return Err(gimli::Error::UnknownVersion(version.into()));
        }
        let (code_factor, data_factor) = (common.read_uleb128()?, common.read_sleb128()?);
        // The back end knows the return addresses.
        common.skip_leb128()?;
        let (initial, row, remembered) = Default::default();
        let mut interpreter =
            Interpreter { code_factor, data_factor, address: function.range.start, initial, row, remembered };
        interpreter.run(common, address)?;
        interpreter.initial = interpreter.row.clone();
        interpreter.run(function.instructions.clone(), address)?;
        let Row { cfa: (register, offset), mut registers } = interpreter.row;
        // The table calls the stack pointer unchanged, even once it has moved.
        registers.insert(STACK_POINTER, Rules::cfa_plus(0));
        let registers = registers.into_iter().map(|(register, rule)| (Register(register), rule)).collect();
        Ok(Rules { cfa: Rules::register_plus(register, offset), registers, is_signal_trampoline: false })
    }
}

impl Interpreter {
    fn run(&mut self, mut input: Slice, until: u64) -> gimli::Result<()> {
        while !input.is_empty() && self.address <= until {
            let byte = input.read_u8()?;
            let low = u64::from(byte & 0x3f);
            match DwCfa(byte & 0xc0) {
                dw::DW_CFA_advance_loc => self.advance(low),
                dw::DW_CFA_offset => self.save(low, input.read_uleb128()? as i64),
                dw::DW_CFA_restore => self.restore(low),
                _ => self.extended(DwCfa(byte), &mut input)?,
            }
        }
        Ok(())
    }

    fn extended(&mut self, code: DwCfa, input: &mut Slice) -> gimli::Result<()> {
        match code {
            dw::DW_CFA_nop => {}
            dw::DW_CFA_advance_loc1 => self.advance(input.read_u8()?.into()),
            dw::DW_CFA_advance_loc2 => self.advance(input.read_u16()?.into()),
            dw::DW_CFA_advance_loc4 => self.advance(input.read_u32()?.into()),
            dw::DW_CFA_def_cfa => self.row.cfa = (input.read_uleb128()?, input.read_uleb128()? as i64),
            dw::DW_CFA_def_cfa_register => self.row.cfa.0 = input.read_uleb128()?,
            dw::DW_CFA_def_cfa_offset => self.row.cfa.1 = input.read_uleb128()? as i64,
            dw::DW_CFA_offset_extended => self.save(input.read_uleb128()?, input.read_uleb128()? as i64),
            dw::DW_CFA_offset_extended_sf => self.save(input.read_uleb128()?, input.read_sleb128()?),
            dw::DW_CFA_restore_extended => self.restore(input.read_uleb128()?),
            dw::DW_CFA_undefined => self.set(input.read_uleb128()?, None),
            dw::DW_CFA_same_value => {
                input.read_uleb128().map(|register| self.set(register, Some(Rules::kept_in(register))))?
            }
            dw::DW_CFA_register => self.set(input.read_uleb128()?, Some(Rules::kept_in(input.read_uleb128()?))),
            dw::DW_CFA_expression | dw::DW_CFA_val_expression => {
                let (register, length) = (input.read_uleb128()?, input.read_uleb128()?);
                let after = if code == dw::DW_CFA_expression { None } else { Some(Op::StackValue) };
                self.set(
                    register,
                    Some(decode(&input.split(length as usize)?, &()).between(&[Op::Cfa], after.as_slice())),
                );
            }
            dw::DW_CFA_remember_state if self.remembered.len() < MAX_REMEMBERED => {
                self.remembered.push(self.row.clone())
            }
            dw::DW_CFA_restore_state => self.row = self.remembered.pop().ok_or(gimli::Error::PopWithEmptyStack)?,
            _ => return Err(gimli::Error::UnknownCallFrameInstruction(code)),
        }
        Ok(())
    }

    fn advance(&mut self, units: u64) {
        self.address = self.address.saturating_add(units.saturating_mul(self.code_factor));
    }

    fn set(&mut self, register: u64, rule: Option<Expression>) {
        match rule {
            Some(rule) => self.row.registers.insert(register, rule),
            None => self.row.registers.remove(&register),
        };
    }

    fn save(&mut self, register: u64, units: i64) {
        self.set(register, Some(Rules::saved_at(units.wrapping_mul(self.data_factor))));
    }

    fn restore(&mut self, register: u64) {
        self.set(register, self.initial.registers.get(&register).cloned());
    }
}
