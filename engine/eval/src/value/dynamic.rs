//! Finds the whole object behind a polymorphic base.

use lanescope_symbols::Place;
use lanescope_target::Address;

use super::Value;
use crate::Reader;
use crate::run::address_of;
use crate::scalar::bits_of;
use crate::types::{base_offset, is_polymorphic};

impl Value {
    /// `None` unless the vtable's symbol names a class that derives from this value's type.
    pub(super) fn most_derived(&self, reader: &Reader) -> Option<Self> {
        let address = address_of(&self.place).ok().filter(|_| !self.raw && is_polymorphic(&self.ty))?;
        let vtable = bits_of(&self.read(reader, 0, 8).ok()?) as u64;
        // The pointer is past the table's header, and so past the end of a table that has no functions.
        let header = vtable.checked_sub(16)?;
        let (symbol, _) = reader.modules.iter().find_map(|module| module.symbol_at(header))?;
        let class = symbol.strip_prefix("vtable for ")?;
        let ty = reader.modules.iter().find_map(|module| module.find_type(class, None))?;
        base_offset(&ty, &self.ty)?;
        let to_top = reader.state.read_bytes(reader.wave.id, self.lane, Address::generic(header), 8).ok()?;
        Some(self.beside(&ty, Place::Memory(address.plus(bits_of(&to_top) as u64)), reader))
    }
}
