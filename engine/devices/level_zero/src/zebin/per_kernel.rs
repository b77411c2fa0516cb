//! The format before zebin: one image for each kernel, with addresses from 0, and nothing but DWARF to describe it.

use gimli::{AttributeValue, DwAt, EndianSlice, LittleEndian, constants as dw};
use object::{Object, ObjectSection};

use super::{File, Kernel, Layout, Reading, SHARED_FUNCTIONS, is_width};

const SIMD_WIDTH: DwAt = DwAt(0x2400);
/// The loads of the local ids, which the hardware may skip, take no more than this.
const SKIPPABLE: u64 = 0x100;

pub(super) fn read(file: &File<'_>, load: u64) -> Reading<Layout> {
    let code = load..load.saturating_add(file.section_by_name(".text").ok_or("it has no code")?.size());
    let dwarf = gimli::Dwarf::load(|id| {
        let data = file.section_by_name(id.name()).map_or(Ok(&[][..]), |section| section.data());
        data.map(|data| EndianSlice::new(data, LittleEndian))
    })?;
    let unit = dwarf.unit(dwarf.units().next()?.ok_or("it has no debug info")?)?;

    let mut rows = unit.line_program.clone().ok_or("it has no lines")?.rows();
    let mut start = 0;
    while let Some((_, row)) = rows.next_row()?.filter(|_| start < SKIPPABLE) {
        start = if row.end_sequence() { 0 } else { row.address() };
    }

    let (mut entries, mut kernels) = (unit.entries(), Vec::new());
    while let Some(entry) = entries.next_dfs()? {
        let is_first = entry.attr_value(dw::DW_AT_low_pc) == Some(AttributeValue::Addr(0));
        if entry.tag() != dw::DW_TAG_subprogram || !is_first {
            continue;
        }
        let origin = match entry.attr_value(dw::DW_AT_abstract_origin) {
            Some(AttributeValue::UnitRef(offset)) => unit.entry(offset)?,
            _ => entry.clone(),
        };
        let name = origin.attr_value(dw::DW_AT_linkage_name).or(origin.attr_value(dw::DW_AT_name));
        let name = dwarf.attr_string(&unit, name.ok_or("its kernel has no name")?)?.to_string_lossy().into_owned();
        let width = entry.attr_value(SIMD_WIDTH).or(origin.attr_value(SIMD_WIDTH));
        kernels.extend((name != SHARED_FUNCTIONS).then(|| Kernel {
            name,
            code: code.clone(),
            start: Some(load.saturating_add(start)).filter(|start| code.contains(start)).unwrap_or(load),
            simd_width: width.and_then(|width| width.u8_value()).filter(is_width),

            slm_size: None,
            has_implicit_arguments: false,
        }));
        break;
    }
    Ok(Layout { base: load, code: vec![code], kernels })
}
