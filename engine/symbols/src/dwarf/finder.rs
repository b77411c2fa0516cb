//! Finds the unit and the function at an address, through addr2line.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use gimli::{Section, SectionId, constants as dw};
use parking_lot::Mutex;

use super::entry::Key;
use super::{Dwarf, Home, sections_from};
use crate::bytes::{self, Slice};

/// It caches without locks of its own. `None` if it could not be made.
pub(super) type Finder = OnceLock<Option<Box<Mutex<addr2line::Context<Slice>>>>>;

const FOREIGN_REFERENCES: [gimli::DwForm; 4] =
    [dw::DW_FORM_ref_addr, dw::DW_FORM_GNU_ref_alt, dw::DW_FORM_ref_sup4, dw::DW_FORM_ref_sup8];

impl Dwarf {
    /// The unit that covers `address`, and the entry of the function there.
    pub(super) fn find(&self, address: u64) -> Option<(usize, Option<Key>)> {
        // A finder starts by reading the head of every unit that it is given, and the C library has thousands.
        let alone = self.listed_unit(address).filter(|&index| self.stands_alone(index));
        let new_finder = || {
            let sections = alone.map_or_else(|| Some(self.sections.clone()), |index| self.only(index))?;
            self.check(addr2line::Context::from_arc_dwarf(sections)).map(Mutex::new).map(Box::new)
        };
        let finder =
            alone.map_or(&self.finder, |index| &self.units[index].finder).get_or_init(new_finder).as_ref()?.lock();
        let unit = self.with_split_units(finder.find_dwarf_and_unit(address))?;
        let index = match (alone, unit.dwo_id) {
            (Some(index), _) => index,
            (None, Some(id)) => *self.skeleton_units().get(&id)?,
            (None, None) => self.unit_holding(Home::Info, unit.header.offset().0)?,
        };
        let mut outermost = None;
        if let Some(mut frames) = self.check(self.with_split_units(finder.find_frames(address))) {
            while let Some(Some(frame)) = self.check(frames.next()) {
                outermost = frame.dw_die_offset;
            }
        }
        Some((index, outermost.map(|offset| Key::new(index, offset))))
    }

    /// By `.debug_aranges`, which gcc writes and Clang does not.
    fn listed_unit(&self, address: u64) -> Option<usize> {
        let listed = self.listed_ranges.get_or_init(|| {
            let mut listed: Vec<(Range<u64>, usize)> = Vec::new();
            for header in self.sections.debug_aranges.headers().map_while(Result::ok) {
                let Some(unit) = self.unit_holding(Home::Info, header.debug_info_offset().0) else { continue };
                let ranges = header.entries().map_while(Result::ok).map(|entry| entry.range());
                listed.extend(
                    ranges.filter(|range| self.elf.is_code(range.begin)).map(|range| (range.begin..range.end, unit)),
                );
            }
            listed.sort_by_key(|(range, _)| range.start);
            listed
        });
        let (range, unit) = listed[..listed.partition_point(|(range, _)| range.start <= address)].last()?;
        range.contains(&address).then_some(*unit)
    }

    /// Whether no entry of the unit refers to another unit.
    fn stands_alone(&self, index: usize) -> bool {
        self.skeleton(index).is_some_and(|unit| {
            let attributes =
                (1..).map_while(|code| unit.abbreviations.get(code)).flat_map(gimli::Abbreviation::attributes);
            unit.dwo_id.is_none()
                && attributes.map(|attribute| attribute.form()).all(|form| !FOREIGN_REFERENCES.contains(&form))
        })
    }

    fn only(&self, index: usize) -> Option<Arc<super::Sections>> {
        let (header, all) = (&self.units[index].header, self.sections.debug_info.reader());
        let own = Some(header.offset().0..header.offset().0 + header.length_including_self())
            .filter(|own| own.end <= all.len())?;
        let mut sections = sections_from(|id| match id {
            SectionId::DebugInfo => all.range(own.clone()),
            SectionId::DebugAranges | SectionId::DebugTypes => bytes::empty(),
            _ => self.elf.debug_file().section(id.name()),
        });
        sections.sup.clone_from(&self.sections.sup);
        Some(Arc::new(sections))
    }
}
