//! Where a loaded module has its kernels, and how they were compiled.

mod per_kernel;
#[cfg(test)]
pub(crate) mod tests;

use std::collections::HashMap;
use std::ops::Range;

use lanescope_target::{Error, Result};
use object::read::elf::{ElfFile64, FileHeader};
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol, RelocationTarget, elf};
use yaml_rust2::{Yaml, YamlLoader};

type File<'a> = ElfFile64<'a, LittleEndian>;
type Reading<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const ZEBIN: elf::Machine = elf::Machine(205);
/// Laid out as a kernel, it holds the functions that are called through pointers.
const SHARED_FUNCTIONS: &str = "Intel_Symbol_Table_Void_Program";
/// The driver sets it to the size of the implicit arguments, which it then puts before the kernel's own.
const PAYLOAD_OFFSET: &str = "__INTEL_PATCH_CROSS_THREAD_OFFSET_OFF_R0";

#[derive(Clone, Debug, Default)]
pub struct Layout {
    /// What is added to the image's own addresses to get the loaded ones.
    pub base: u64,
    pub code: Vec<Range<u64>>,
    pub kernels: Vec<Kernel>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Kernel {
    pub name: String,
    /// With its own copies of the functions that it calls.
    pub code: Range<u64>,
    /// An instruction that every thread runs before any of the source. The hardware may skip earlier ones.
    pub start: u64,
    pub simd_width: Option<u8>,
    /// Of its variables in shared local memory. `None` if that is unknown, or if arguments add to it.
    pub slm_size: Option<u64>,
    /// Whether they lie at the general state base plus r0.0 without its low six bits. If not, the payload does.
    pub has_implicit_arguments: bool,
}

/// Reads the image that a load event names. `load` is that event's address.
pub fn read(elf: &[u8], load: u64) -> Result<Layout> {
    let read = || {
        let file = File::parse(elf)?;
        if file.elf_header().e_machine(LittleEndian) == ZEBIN { zebin(&file) } else { per_kernel::read(&file, load) }
    };
    read().map_err(|cause| Error::Failed(format!("cannot read the GPU module at {load:#x}: {cause}")))
}

/// The driver has put the loaded addresses into its sections and symbols.
fn zebin(file: &File<'_>) -> Reading<Layout> {
    let text = file.section_by_name(".ze_info").ok_or("it has no .ze_info")?.data()?;
    let info = YamlLoader::load_from_str(str::from_utf8(text)?.trim_end_matches('\0'))?;
    let described = info.iter().filter_map(|document| document["kernels"].as_vec()).flatten();
    let described: HashMap<_, _> = described.filter_map(|kernel| Some((kernel["name"].as_str()?, kernel))).collect();
    let entries = file.symbols().filter(|symbol| symbol.name() == Ok("_entry"));
    let entries: HashMap<_, _> = entries.filter_map(|entry| Some((entry.section_index()?, entry.address()))).collect();
    let payload_offset = file.symbol_by_name(PAYLOAD_OFFSET).map(|symbol| RelocationTarget::Symbol(symbol.index()));

    let mut layout = Layout::default();
    for section in file.sections() {
        let Some(name) = section.name()?.strip_prefix(".text.") else { continue };
        let code = section.address()..section.address().saturating_add(section.size());
        layout.code.push(code.clone());
        let Some(kernel) = described.get(name).filter(|_| name != SHARED_FUNCTIONS) else { continue };
        let environment = &kernel["execution_env"];
        let skipped = number(&environment["offset_to_skip_per_thread_data_load"]).unwrap_or(0);
        let start = entries.get(&section.index()).copied().unwrap_or(code.start.saturating_add(skipped));
        let mut arguments = kernel["payload_arguments"].as_vec().into_iter().flatten();
        let is_fixed = arguments.all(|argument| argument["addrmode"].as_str() != Some("slm"));
        layout.kernels.push(Kernel {
            name: name.to_owned(),
            start: Some(start).filter(|start| code.contains(start)).ok_or("a kernel starts outside its code")?,
            code,
            simd_width: number(&environment["simd_size"]).filter(is_width),

            slm_size: is_fixed.then(|| number(&environment["slm_size"]).unwrap_or(0)),
            has_implicit_arguments: environment["require_iab"].as_bool() == Some(true)
                || section.relocations().any(|(_, found)| Some(found.target()) == payload_offset),
        });
    }
    Ok(layout)
}

fn number<T: TryFrom<i64>>(value: &Yaml) -> Option<T> {
    value.as_i64()?.try_into().ok()
}

fn is_width(width: &u8) -> bool {
    matches!(width, 1 | 8 | 16 | 32)
}
