//! Reads the host's call frame information: `.eh_frame`, and `.debug_frame` for code that was built without it.

use std::sync::OnceLock;

use gimli::{
    BaseAddresses, CfaRule, CieOrFde, DebugFrame, EhFrame, EhFrameHdr, FrameDescriptionEntry, ParsedEhFrameHdr,
    RegisterRule, UnwindContext, UnwindExpression, UnwindSection,
};
use lanescope_target::{Register, Unavailable};

use super::Rules;
use crate::bytes::Slice;
use crate::elf::Elf;
use crate::error::Warnings;
use crate::location::{Expression, Op, decode};

type Description = FrameDescriptionEntry<Slice>;

pub(crate) struct HostTables {
    bases: BaseAddresses,
    search_table: Option<ParsedEhFrameHdr<Slice>>,
    eh_frame: Table<EhFrame<Slice>>,
    debug_frame: OnceLock<Table<DebugFrame<Slice>>>,
}

struct Table<S> {
    section: S,
    /// In address order. Read only where the linker made no search table.
    descriptions: OnceLock<Vec<Description>>,
}

impl HostTables {
    pub fn new(elf: &Elf) -> Self {
        let address = |name| elf.section_address(name).unwrap_or(0);
        let bases = BaseAddresses::default()
            .set_eh_frame_hdr(address(".eh_frame_hdr"))
            .set_eh_frame(address(".eh_frame"))
            .set_text(address(".text"));
        let header = EhFrameHdr::from(elf.section(".eh_frame_hdr")).parse(&bases, 8).ok();
        Self {
            search_table: header.filter(|header| header.table().is_some()),
            eh_frame: Table::new(elf.section(".eh_frame").into()),
            debug_frame: OnceLock::new(),
            bases,
        }
    }

    pub fn rules(&self, elf: &Elf, address: u64, warnings: &Warnings) -> Option<Rules> {
        let description = match self.search_table.as_ref().and_then(ParsedEhFrameHdr::table) {
            Some(table) => {
                table.fde_for_address(&self.eh_frame.section, &self.bases, address, EhFrame::cie_from_offset).ok()
            }
            None => self.eh_frame.find(&self.bases, elf, address),
        };
        let rules = match description {
            Some(description) => self.eh_frame.rules(&self.bases, &description, address),
            None => {
                let table =
                    self.debug_frame.get_or_init(|| Table::new(elf.debug_file().section(".debug_frame").into()));
                table.rules(&self.bases, &table.find(&self.bases, elf, address)?, address)
            }
        };
        warnings.check("unwind table", rules)
    }
}

impl<S: UnwindSection<Slice>> Table<S> {
    fn new(section: S) -> Self {
        Self { section, descriptions: OnceLock::new() }
    }

    fn find(&self, bases: &BaseAddresses, elf: &Elf, address: u64) -> Option<Description> {
        let all = self.descriptions.get_or_init(|| {
            let (mut entries, mut all) = (self.section.entries(bases), Vec::new());
            while let Ok(Some(entry)) = entries.next() {
                if let CieOrFde::Fde(partial) = entry {
                    all.extend(
                        partial.parse(S::cie_from_offset).ok().filter(|found| elf.is_code(found.initial_address())),
                    );
                }
            }
            all.sort_by_key(Description::initial_address);
            all
        });
        let before = &all[..all.partition_point(|found| found.initial_address() <= address)];
        before.last().filter(|found| found.contains(address)).cloned()
    }

    fn rules(&self, bases: &BaseAddresses, description: &Description, address: u64) -> gimli::Result<Rules> {
        let mut context = UnwindContext::new();
        let row = description.unwind_info_for_address(&self.section, bases, &mut context, address)?;
        let read =
            |expression: &UnwindExpression<usize>| expression.get(&self.section).map(|bytes| decode(&bytes.0, &()));
        let cfa = match row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => Rules::register_plus(register.0.into(), *offset),
            CfaRule::Expression(expression) => read(expression)?,
        };
        let mut registers = Vec::new();
        for (register, rule) in row.registers() {
            let rule = match rule {
                RegisterRule::SameValue => Rules::kept_in(register.0.into()),
                RegisterRule::Register(other) => Rules::kept_in(other.0.into()),
                RegisterRule::Offset(offset) => Rules::saved_at(*offset),
                RegisterRule::ValOffset(offset) => Rules::cfa_plus(*offset),
                RegisterRule::Expression(expression) => read(expression)?.between(&[Op::Cfa], &[]),
                RegisterRule::ValExpression(expression) => read(expression)?.between(&[Op::Cfa], &[Op::StackValue]),
                _ => Expression::new(vec![Op::Fail(Unavailable::NotSaved)]),
            };
            registers.push((Register(register.0.into()), rule));
        }
        Ok(Rules { is_signal_trampoline: description.is_signal_trampoline(), ..Rules::new(cfa, registers) })
    }
}
