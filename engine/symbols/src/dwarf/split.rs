//! Split DWARF: finds the entries of a unit that has only a skeleton in the image.

use std::collections::HashMap;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use addr2line::{LookupContinuation, LookupResult};
use gimli::{DwarfPackage, DwoId};

use super::entry::text;
use super::{Dwarf, Sections, sections_from};
use crate::bytes::{self, Slice};
use crate::elf::Elf;

pub(super) struct Split {
    pub sections: Arc<Sections>,
    pub unit: gimli::Unit<Slice>,
}

fn section_of(elf: &Elf, id: gimli::SectionId) -> Slice {
    id.dwo_name().map_or_else(bytes::empty, |name| elf.section(name))
}

impl Dwarf {
    /// `None` for an ordinary unit.
    pub(super) fn split(&self, index: usize) -> Option<&Split> {
        let skeleton = self.skeleton(index)?;
        let id = skeleton.dwo_id?;
        let read = || {
            let sections = Arc::new(self.in_package(id).or_else(|| self.in_own_file(skeleton))?);
            let mut units =
                sections.units().map_while(Result::ok).filter_map(|header| self.check(sections.unit(header)));
            let Some(mut unit) = units.find(|unit| unit.dwo_id == Some(id)) else {
                self.elf.warnings.add(
                    "one of its .dwo files is from another build, so it has lines and no variables there; rebuild it",
                );
                return None;
            };
            unit.copy_relocated_attributes(&skeleton);
            Some(Box::new(Split { sections: sections.clone(), unit }))
        };
        self.units[index].split.get_or_init(read).as_deref()
    }

    fn in_package(&self, id: DwoId) -> Option<Sections> {
        let read = || {
            let file = self.elf.open(&self.elf.path()?.with_added_extension("dwp"))?;
            self.check(DwarfPackage::load(|id| gimli::Result::Ok(section_of(&file, id)), bytes::empty()))
        };
        self.check(self.package.get_or_init(read).as_ref()?.find_cu(id, &self.sections))?
    }

    fn in_own_file(&self, skeleton: gimli::UnitRef<'_, Slice>) -> Option<Sections> {
        let name = PathBuf::from(text(skeleton, skeleton.dwo_name().ok()??)?);
        let folder =
            skeleton.comp_dir.as_ref().map(|bytes| String::from_utf8_lossy(bytes).into_owned()).unwrap_or_default();
        let built = Path::new(&folder).join(&name);
        let beside = || self.elf.open(&self.elf.path()?.with_file_name(name.file_name()?));
        let Some(file) = self.elf.open(&built).or_else(beside) else {
            self.elf.warnings.add(format_args!(
                "{} is missing, so that unit has lines and no variables; put it beside the program",
                built.display()
            ));
            return None;
        };
        let mut sections = sections_from(|id| section_of(&file, id));
        sections.make_dwo(&self.sections);
        Some(sections)
    }

    pub(super) fn skeleton_units(&self) -> &HashMap<DwoId, usize> {
        self.skeletons.get_or_init(|| {
            // Split units keep their addresses in this section, so most images can be spared the search.
            let count = if self.elf.debug_file().has_section(".debug_addr") { self.units.len() } else { 0 };
            (0..count).filter_map(|index| Some((self.skeleton(index)?.dwo_id?, index))).collect()
        })
    }

    /// Gives addr2line the split units that it asks for.
    pub(super) fn with_split_units<L: LookupContinuation<Buf = Slice>>(
        &self,
        mut lookup: LookupResult<L>,
    ) -> L::Output {
        loop {
            match lookup {
                LookupResult::Output(output) => return output,
                LookupResult::Load { load, continuation } => {
                    let split = self.skeleton_units().get(&load.dwo_id).and_then(|&index| self.split(index));
                    lookup = continuation.resume(split.map(|split| split.sections.clone()));
                }
            }
        }
    }
}
