//! Reads a GPU's call frame information. gimli cannot: NVIDIA's register numbers are too wide for it, and AMD's
//! instructions unknown.

use std::collections::BTreeMap;
use std::ops::Range;

use gimli::{DwCfa, Format, Reader, constants as dw};
use lanescope_target::{Register, Unavailable};

use super::Rules;
use crate::bytes::Slice;
use crate::elf::Elf;
use crate::location::{Expression, Op, decode};

/// Like `DW_CFA_def_cfa`, with an address space.
const LLVM_DEF_ASPACE_CFA: DwCfa = DwCfa(0x30);

pub(crate) struct GpuTables {
    section: Slice,
    /// What makes an offset from the CFA a place, if it is not a plain address.
    stack_space: Option<Op>,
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
    cfa: Cfa,
    registers: BTreeMap<u64, Expression>,
}

#[derive(Clone, Default)]
enum Cfa {
    #[default]
    Unknown,
    Offset(u64, i64),
    Computed(Expression),
}

struct Interpreter<'a> {
    stack_space: &'a [Op],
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

impl GpuTables {
    pub fn read(elf: &Elf, stack_space: Option<Op>) -> Self {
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
        Self { section, stack_space, functions }
    }

    pub fn rules(&self, elf: &Elf, address: u64) -> Option<Rules> {
        self.rules_and_return_column(elf, address).map(|(rules, _)| rules)
    }

    pub fn rules_and_return_column(&self, elf: &Elf, address: u64) -> Option<(Rules, Register)> {
        let before = &self.functions[..self.functions.partition_point(|function| function.range.start <= address)];
        let function = before.last().filter(|function| function.range.contains(&address))?;
        let (Row { cfa, registers }, column) = elf.warnings.check("unwind table", self.interpret(function, address))?;
        let cfa = match cfa {
            Cfa::Unknown => return None,
            Cfa::Offset(register, offset) => Rules::register_plus(register, offset),
            Cfa::Computed(expression) => expression,
        };
        let registers = registers.into_iter().map(|(register, rule)| (Register(register), rule));
        Some((Rules::new(cfa, registers.collect()), column))
    }

    fn interpret(&self, function: &Description, address: u64) -> gimli::Result<(Row, Register)> {
        let mut input = self.section.clone();
        input.skip(function.common)?;
        let (_, mut common) = next_entry(&mut input)?;
        let version = common.read_u8()?;
        let augmentation = common.read_null_terminated_slice()?;
        if !(3..=4).contains(&version) || !augmentation.is_empty() && !augmentation.starts_with(b"[llvm:") {
            return Err(gimli::Error::UnknownVersion(version.into()));
        }
        // The sizes of an address and of a segment.
        common.skip(if version == 4 { 2 } else { 0 })?;
        let (code_factor, data_factor) = (common.read_uleb128()?, common.read_sleb128()?);
        let return_column = Register(common.read_uleb128()?);
        let (initial, row, remembered) = Default::default();
        let mut interpreter = Interpreter {
            stack_space: self.stack_space.as_slice(),
            code_factor,
            data_factor,
            address: function.range.start,
            initial,
            row,
            remembered,
        };
        interpreter.run(common, address)?;
        interpreter.initial = interpreter.row.clone();
        interpreter.run(function.instructions.clone(), address)?;
        Ok((interpreter.row, return_column))
    }
}

impl Interpreter<'_> {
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
            dw::DW_CFA_def_cfa | LLVM_DEF_ASPACE_CFA => {
                self.row.cfa = Cfa::Offset(input.read_uleb128()?, input.read_uleb128()? as i64);
                if code == LLVM_DEF_ASPACE_CFA {
                    input.skip_leb128()?;
                }
            }
            dw::DW_CFA_def_cfa_register | dw::DW_CFA_def_cfa_offset => {
                self.row.cfa = match (&self.row.cfa, input.read_uleb128()?) {
                    (&Cfa::Offset(_, offset), register) if code == dw::DW_CFA_def_cfa_register => {
                        Cfa::Offset(register, offset)
                    }
                    (&Cfa::Offset(register, _), offset) => Cfa::Offset(register, offset as i64),
                    _ => Cfa::Unknown,
                };
            }
            // The CFA is kept as a number. Each rule that makes a place of it names the space again.
            dw::DW_CFA_def_cfa_expression => {
                let mut ops = block(input)?.parts().first().map(|part| part.ops.clone()).unwrap_or_default();
                ops.pop_if(|last| self.stack_space.contains(last));
                self.row.cfa = Cfa::Computed(Expression::new(ops));
            }
            dw::DW_CFA_offset_extended => self.save(input.read_uleb128()?, input.read_uleb128()? as i64),
            dw::DW_CFA_offset_extended_sf => self.save(input.read_uleb128()?, input.read_sleb128()?),
            dw::DW_CFA_restore_extended => self.restore(input.read_uleb128()?),
            dw::DW_CFA_undefined => {
                self.set(input.read_uleb128()?, Some(Expression::new(vec![Op::Fail(Unavailable::NotSaved)])))
            }
            dw::DW_CFA_same_value => {
                input.read_uleb128().map(|register| self.set(register, Some(Rules::kept_in(register))))?
            }
            dw::DW_CFA_register => self.set(input.read_uleb128()?, Some(Rules::kept_in(input.read_uleb128()?))),
            dw::DW_CFA_expression | dw::DW_CFA_val_expression => {
                let after = (code == dw::DW_CFA_val_expression).then_some(Op::StackValue);
                let before = [&[Op::Cfa], self.stack_space].concat();
                self.set(input.read_uleb128()?, Some(block(input)?.between(&before, after.as_slice())));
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
        self.set(register, Some(Rules::saved_at(units.wrapping_mul(self.data_factor)).between(&[], self.stack_space)));
    }

    fn restore(&mut self, register: u64) {
        self.set(register, self.initial.registers.get(&register).cloned());
    }
}

fn block(input: &mut Slice) -> gimli::Result<Expression> {
    let length = input.read_uleb128()?;
    Ok(decode(&input.split(length as usize)?, &()))
}
