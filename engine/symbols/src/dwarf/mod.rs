//! Lowers DWARF 2 to 5 into the model, a unit or a function at a time.

mod arrays;
mod calls;
mod context;
mod entry;
mod finder;
mod function;
mod hoisted;
mod intel;
mod lines;
mod outline;
mod split;
mod types;
mod variables;

use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use gimli::{DebugTypeSignature, Reader as _, SectionId, UnitHeader, UnitType, constants as dw};
use lanescope_target::patience::{Share, checkpoint};
use memchr::memmem;
use parking_lot::RwLock;
use rayon::prelude::*;

use entry::Key;
use finder::Finder;
pub(crate) use lines::{FileNames, read_rows};
use outline::Outline;

use crate::DebugLevel;
use crate::bytes::{self, Slice};
use crate::debug_info::{DebugInfo, Instance};
use crate::elf::Elf;
use crate::function::Function;
use crate::lines::LineTable;

type Sections = gimli::Dwarf<Slice>;

/// One unit can hold most of a program, so its entries and rows have checkpoints among them.
const ITEMS_BETWEEN_CHECKPOINTS: usize = 4096;

const SECTIONS: [SectionId; 13] = [
    SectionId::DebugInfo,
    SectionId::DebugAbbrev,
    SectionId::DebugAddr,
    SectionId::DebugAranges,
    SectionId::DebugLine,
    SectionId::DebugLineStr,
    SectionId::DebugLoc,
    SectionId::DebugLocLists,
    SectionId::DebugRanges,
    SectionId::DebugRngLists,
    SectionId::DebugStr,
    SectionId::DebugStrOffsets,
    SectionId::DebugTypes,
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dialect {
    Host,
    /// Address classes name memory spaces.
    Cuda,
    Amd,
    Intel,
}

pub(crate) struct Dwarf {
    elf: Arc<Elf>,
    dialect: Dialect,
    sections: Arc<Sections>,
    /// Those of `.debug_info`, of the supplement's, and of `.debug_types`, each in their order.
    units: Vec<Unit>,
    signatures: HashMap<DebugTypeSignature, Key>,
    skeletons: OnceLock<HashMap<gimli::DwoId, usize>>,
    package: OnceLock<Option<gimli::DwarfPackage<Slice>>>,
    file_names: FileNames,
    files: OnceLock<Vec<Arc<Path>>>,
    finder: Finder,
    listed_ranges: OnceLock<Vec<(Range<u64>, usize)>>,
    /// By the start of each of their ranges.
    functions: RwLock<BTreeMap<u64, Arc<Function>>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Home {
    Info,
    Supplement,
    Types,
}

struct Unit {
    home: Home,
    header: UnitHeader<Slice>,
    parsed: OnceLock<Option<Box<gimli::Unit<Slice>>>>,
    split: OnceLock<Option<Box<split::Split>>>,
    finder: Finder,
    files: OnceLock<Arc<[Arc<Path>]>>,
    lines: OnceLock<Arc<LineTable>>,
    outline: OnceLock<Outline>,
}

fn sections_from(mut section: impl FnMut(SectionId) -> Slice) -> Sections {
    let Ok(sections) =
        Sections::load(|id| Ok::<_, Infallible>(if SECTIONS.contains(&id) { section(id) } else { bytes::empty() }));
    sections
}

fn read_sections(elf: &Elf) -> Sections {
    let compressed: Vec<_> = SECTIONS.iter().map(|id| id.name()).filter(|name| elf.is_compressed(name)).collect();
    if !compressed.is_empty() {
        in_parallel(|| compressed.par_iter().for_each(|name| drop(elf.section(name))));
    }
    sections_from(|id| elf.section(id.name()))
}

/// A pool thread that waits for its own subtasks takes up others', and one of those may wait for the cell that this
/// thread is filling. A pool of our own runs only work that never waits so.
fn in_parallel<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    static POOL: OnceLock<Option<rayon::ThreadPool>> = OnceLock::new();
    match POOL.get_or_init(|| rayon::ThreadPoolBuilder::new().build().ok()) {
        Some(pool) => std::thread::scope(|scope| {
            scope.spawn(|| pool.install(work)).join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        }),
        None => work(),
    }
}

impl Dwarf {
    /// `None` if the image has no DWARF.
    pub fn load(elf: &Arc<Elf>, dialect: Dialect) -> Option<Arc<Self>> {
        let file = Some(elf.debug_file()).filter(|file| file.has_section(".debug_info"))?;
        let mut sections = read_sections(file);
        if let Some(supplement) = file.supplement() {
            sections.set_sup(read_sections(&supplement));
        }
        let mut units = Vec::new();
        let mut add = |home, headers: &mut dyn Iterator<Item = gimli::Result<UnitHeader<Slice>>>| {
            for header in headers.map_while(|header| elf.warnings.check("debug info", header)) {
                let (parsed, finder, split, files, lines, outline) = Default::default();
                units.push(Unit { home, header, parsed, finder, split, files, lines, outline });
            }
        };
        add(Home::Info, &mut sections.units());
        add(Home::Supplement, &mut sections.sup().into_iter().flat_map(Sections::units));
        add(Home::Types, &mut sections.type_units());
        let signatures = units.iter().enumerate().filter_map(|(index, unit)| match unit.header.type_() {
            UnitType::Type { type_signature, type_offset } => Some((type_signature, Key::new(index, type_offset))),
            _ => None,
        });
        Some(Arc::new(Self {
            signatures: signatures.collect(),
            elf: elf.clone(),
            dialect,
            sections: Arc::new(sections),
            units,
            skeletons: OnceLock::new(),
            package: OnceLock::new(),
            file_names: FileNames::default(),
            files: OnceLock::new(),
            finder: OnceLock::new(),
            listed_ranges: OnceLock::new(),
            functions: RwLock::default(),
        }))
    }

    fn check<T>(&self, result: gimli::Result<T>) -> Option<T> {
        self.elf.warnings.check("debug info", result)
    }

    /// The unit that has the entries.
    fn unit(&self, index: usize) -> Option<gimli::UnitRef<'_, Slice>> {
        self.split(index).map(|split| split.unit.unit_ref(&split.sections)).or_else(|| self.skeleton(index))
    }

    /// The unit as the image has it, with its lines.
    fn skeleton(&self, index: usize) -> Option<gimli::UnitRef<'_, Slice>> {
        let unit = self.units.get(index)?;
        let sections = if unit.home == Home::Supplement { self.sections.sup()? } else { &self.sections };
        let parse = || {
            checkpoint();
            self.check(sections.unit(unit.header.clone())).map(Box::new)
        };
        Some(unit.parsed.get_or_init(parse).as_ref()?.unit_ref(sections))
    }

    /// The unit that holds an offset into a section.
    fn unit_holding(&self, home: Home, offset: usize) -> Option<usize> {
        let after = self.units.partition_point(|unit| (unit.home, unit.header.offset().0) <= (home, offset));
        after.checked_sub(1).filter(|&index| self.units[index].home == home)
    }

    /// In the units' order.
    fn each_unit<T: Send>(&self, find: impl Fn(usize) -> Vec<T> + Sync) -> Vec<T> {
        let find = |index| {
            checkpoint();
            find(index)
        };
        if self.units.len() == 1 {
            return find(0);
        }
        let share = Share::of_this_thread();
        in_parallel(|| (0..self.units.len()).into_par_iter().flat_map_iter(|index| share.run(|| find(index))).collect())
    }

    /// Far cheaper than reading the entries, which most libraries never need.
    fn may_name(&self, identifier: &str) -> bool {
        use gimli::Section;
        let mut files = [Some(&*self.sections), self.sections.sup()].into_iter().flatten();
        // The name ends there, or goes on with template arguments.
        let words = ['\0', '<', ' '].map(|end| format!("{identifier}{end}"));
        !self.skeleton_units().is_empty()
            || files.any(|file| {
                let texts = [file.debug_str.reader(), file.debug_info.reader(), file.debug_types.reader()];
                words.iter().any(|word| texts.iter().any(|text| memmem::find(text, word.as_bytes()).is_some()))
            })
    }
}

impl DebugInfo for Dwarf {
    fn level(&self) -> DebugLevel {
        let describes_data = |index| {
            let Some(unit) = self.unit(index) else { return false };
            let mut tags = (1..).map_while(|code| unit.abbreviations.get(code)).map(gimli::Abbreviation::tag);
            tags.any(|tag| tag == dw::DW_TAG_base_type || tag == dw::DW_TAG_formal_parameter)
        };
        if (0..self.units.len()).any(describes_data) {
            DebugLevel::Full
        } else if gimli::Section::reader(&self.sections.debug_line).is_empty() {
            DebugLevel::None
        } else {
            DebugLevel::Lines
        }
    }

    fn files(&self) -> &[Arc<Path>] {
        self.files.get_or_init(|| {
            self.each_unit(|index| vec![self.files_of(index).len()]);
            self.file_names.all()
        })
    }

    fn tables_of(&self, file: &Path) -> Vec<Arc<LineTable>> {
        let Some(file) = self.files().iter().find(|known| ***known == *file) else { return Vec::new() };
        let mentions = |index: usize| {
            self.units[index].home == Home::Info && self.files_of(index).iter().any(|known| Arc::ptr_eq(known, file))
        };
        self.each_unit(|index| mentions(index).then(|| self.lines_of(index)).into_iter().collect())
    }

    fn table_at(&self, address: u64) -> Option<Arc<LineTable>> {
        Some(self.lines_of(self.find(address)?.0))
    }

    fn function_at(&self, address: u64) -> Option<Arc<Function>> {
        let holds = |function: &Arc<Function>| function.part(address).is_some();
        let known = self.functions.read().range(..=address).next_back().map(|(_, function)| function.clone());
        known.filter(holds).or_else(|| {
            let function = Arc::new(self.lower_function(&self.entry(self.find(address)?.1?)?)?);
            self.functions.write().extend(function.ranges.iter().map(|range| (range.start, function.clone())));
            Some(function).filter(holds)
        })
    }

    fn instances(&self, identifier: &str) -> Vec<Instance> {
        if !self.may_name(identifier) {
            return Vec::new();
        }
        self.each_unit(|index| self.instances_in(index, identifier))
    }
}
