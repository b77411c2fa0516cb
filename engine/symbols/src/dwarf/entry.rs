//! One entry of the debug info, with the attributes that it inherits.

use std::borrow::Cow;
use std::ops::Range;

use gimli::{AttributeValue, DebuggingInformationEntry, DwAt, DwTag, Reader, UnitOffset, UnitRef, constants as dw};

use super::{Dwarf, Home};
use crate::SourceLocation;
use crate::bytes::Slice;

/// A definition refers to an abstract instance, which refers to a declaration. Longer chains are damage.
const MAX_ORIGINS: usize = 8;

pub(super) type Value = AttributeValue<Slice>;

/// A unit's index and an offset into it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Key(pub u64);

impl Key {
    pub fn new(unit: usize, offset: UnitOffset) -> Self {
        Self((unit as u64) << 32 | offset.0.min(u32::MAX as usize) as u64)
    }

    pub fn unit(self) -> usize {
        (self.0 >> 32) as usize
    }

    pub fn offset(self) -> UnitOffset {
        UnitOffset(self.0 as u32 as usize)
    }
}

#[derive(Clone)]
pub(super) struct Entry<'a> {
    pub dwarf: &'a Dwarf,
    pub unit: UnitRef<'a, Slice>,
    pub key: Key,
    raw: DebuggingInformationEntry<Slice>,
}

impl Dwarf {
    pub(super) fn entry(&self, key: Key) -> Option<Entry<'_>> {
        let unit = self.unit(key.unit())?;
        Some(Entry { dwarf: self, unit, key, raw: self.check(unit.entry(key.offset()))? })
    }

    pub(super) fn root(&self, unit: usize) -> Option<Entry<'_>> {
        self.entry(Key::new(unit, self.unit(unit)?.header.root_offset()))
    }

    /// What a reference in `unit` refers to.
    pub(super) fn resolve(&self, unit: usize, reference: &Value) -> Option<Key> {
        let (home, offset) = match *reference {
            // gcc 12 leaves some references to nothing.
            AttributeValue::UnitRef(UnitOffset(0)) => return None,
            AttributeValue::UnitRef(offset) => return Some(Key::new(unit, offset)),
            AttributeValue::DebugTypesRef(signature) => return self.signatures.get(&signature).copied(),
            AttributeValue::DebugInfoRef(offset) if self.units.get(unit)?.home != Home::Supplement => {
                (Home::Info, offset)
            }
            AttributeValue::DebugInfoRef(offset) | AttributeValue::DebugInfoRefSup(offset) => {
                (Home::Supplement, offset)
            }
            _ => return None,
        };
        let unit = self.unit_holding(home, offset.0)?;
        Some(Key::new(unit, offset.to_unit_offset(&self.units[unit].header)?))
    }
}

pub(super) fn text(unit: UnitRef<'_, Slice>, value: Value) -> Option<String> {
    unit.attr_string(value).ok()?.to_string_lossy().ok().map(Cow::into_owned)
}

impl<'a> Entry<'a> {
    pub fn tag(&self) -> DwTag {
        self.raw.tag()
    }

    pub fn value(&self, name: DwAt) -> Option<Value> {
        self.raw.attr_value(name)
    }

    /// In the form that it was written in.
    pub fn raw_value(&self, name: DwAt) -> Option<Value> {
        self.raw.attr_value_raw(name)
    }

    pub fn has(&self, name: DwAt) -> bool {
        self.raw.has_attr(name)
    }

    pub fn number(&self, name: DwAt) -> Option<u64> {
        self.raw_value(name)?.udata_value()
    }

    pub fn flag(&self, name: DwAt) -> bool {
        matches!(self.value(name), Some(AttributeValue::Flag(true)))
    }

    pub fn text(&self, name: DwAt) -> Option<String> {
        text(self.unit, self.value(name)?)
    }

    pub fn reference(&self, name: DwAt) -> Option<Key> {
        self.dwarf.resolve(self.key.unit(), &self.value(name)?)
    }

    pub fn follow(&self, name: DwAt) -> Option<Self> {
        self.dwarf.entry(self.reference(name)?)
    }

    /// This entry, and then those that it completes or is an instance of.
    pub fn origins(&self) -> impl Iterator<Item = Self> + use<'a> {
        let origin =
            |entry: &Self| entry.follow(dw::DW_AT_abstract_origin).or_else(|| entry.follow(dw::DW_AT_specification));
        std::iter::successors(Some(self.clone()), origin).take(MAX_ORIGINS)
    }

    /// The first answer from the entry or its origins.
    pub fn inherited<T>(&self, find: impl Fn(&Self) -> Option<T>) -> Option<T> {
        find(self).or_else(|| self.origins().skip(1).find_map(|entry| find(&entry)))
    }

    pub fn inherited_flag(&self, name: DwAt) -> bool {
        self.inherited(|entry| entry.flag(name).then_some(())).is_some()
    }

    pub fn name(&self) -> Option<String> {
        self.inherited(|entry| entry.text(dw::DW_AT_name))
    }

    pub fn linkage_name(&self) -> Option<String> {
        self.inherited(|entry| entry.text(dw::DW_AT_linkage_name).or_else(|| entry.text(dw::DW_AT_MIPS_linkage_name)))
    }

    pub fn declared(&self) -> Option<SourceLocation> {
        let file = self.inherited(|entry| entry.file(dw::DW_AT_decl_file))?;
        let line = self.inherited(|entry| entry.number(dw::DW_AT_decl_line)).filter(|&line| line != 0)?;
        Some(SourceLocation { file, line: line as u32, column: 0 })
    }

    pub fn call_site(&self) -> Option<SourceLocation> {
        let (file, line) =
            (self.file(dw::DW_AT_call_file)?, self.number(dw::DW_AT_call_line).filter(|&line| line != 0)?);
        Some(SourceLocation { file, line: line as u32, column: self.number(dw::DW_AT_call_column).unwrap_or(0) as u32 })
    }

    fn file(&self, name: DwAt) -> Option<std::sync::Arc<std::path::Path>> {
        self.dwarf.files_of(self.key.unit()).get(self.number(name)? as usize).cloned()
    }

    /// Without those of code that the linker discarded.
    pub fn ranges(&self) -> Vec<Range<u64>> {
        let mut found = Vec::new();
        if let Some(mut ranges) = self.dwarf.check(self.unit.die_ranges(&self.raw)) {
            while let Some(Some(range)) = self.dwarf.check(ranges.next()) {
                found.push(range.begin..range.end);
            }
        }
        found.retain(|range| !range.is_empty() && self.dwarf.elf.is_code(range.start));
        found
    }

    /// Each descendant that has one of `tags` and is at most `max_depth` below this entry, with its depth.
    pub fn descendants(&self, max_depth: isize, tags: impl Fn(DwTag) -> bool) -> Vec<(isize, Self)> {
        let mut found = Vec::new();
        let mut walk = || {
            let mut entries = self.unit.entries_raw(Some(self.key.offset()))?;
            loop {
                let (offset, depth) = (entries.next_offset(), entries.next_depth());
                if let Some(abbreviation) = entries.read_abbreviation()? {
                    if (1..=max_depth).contains(&depth) && tags(abbreviation.tag()) {
                        let mut attributes = Vec::new();
                        entries.read_attributes(abbreviation.attributes(), &mut attributes)?;
                        let raw = DebuggingInformationEntry::new(
                            abbreviation.tag(),
                            abbreviation.has_children(),
                            attributes,
                            offset,
                        );
                        found.push((depth, Self { key: Key::new(self.key.unit(), offset), raw, ..*self }));
                    } else {
                        entries.skip_attributes(abbreviation.attributes())?;
                    }
                }
                if entries.next_depth() <= 0 || entries.is_empty() {
                    return Ok(());
                }
            }
        };
        self.dwarf.check(walk());
        found
    }

    pub fn children(&self, tags: &[DwTag]) -> impl Iterator<Item = Self> + use<'a> {
        self.descendants(1, |tag| tags.contains(&tag)).into_iter().map(|(_, child)| child)
    }
}
