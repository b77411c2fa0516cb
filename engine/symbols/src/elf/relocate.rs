//! Applies the relocations of an object file whose sections have been given their addresses.

use std::borrow::Cow;

use object::{Object, ObjectKind, ObjectSection, ObjectSymbol, RelocationKind, RelocationTarget, SymbolKind};

use super::{File, Section};

pub(super) fn apply(file: &File<'_>, section: &Section<'_, '_>, contents: &mut Cow<'_, [u8]>) {
    for (offset, relocation) in section.relocations() {
        let RelocationTarget::Symbol(index) = relocation.target() else { continue };
        let Ok(symbol) = file.symbol_by_index(index) else { continue };
        let target = address_of(file, &symbol).wrapping_add_signed(relocation.addend());
        let value = match relocation.kind() {
            RelocationKind::Absolute => target,
            RelocationKind::Relative => target.wrapping_sub(section.address().wrapping_add(offset)),
            _ => continue,
        };
        let size = usize::from(relocation.size() / 8).min(8);
        if let Some(field) = contents.to_mut().get_mut(offset as usize..).and_then(|rest| rest.get_mut(..size)) {
            field.copy_from_slice(&value.to_le_bytes()[..size]);
        }
    }
}

/// In an object file a symbol's value is an offset into its section.
pub(super) fn address_of<'a>(file: &File<'a>, symbol: &impl ObjectSymbol<'a>) -> u64 {
    let is_offset = file.kind() == ObjectKind::Relocatable && symbol.kind() != SymbolKind::Tls;
    let section = symbol.section_index().filter(|_| is_offset).and_then(|index| file.section_by_index(index).ok());
    symbol.address().wrapping_add(section.map_or(0, |section| section.address()))
}
