//! NVIDIA's dialect of ELF and DWARF.

mod line_info;
mod registers;

use std::sync::{Arc, OnceLock};

use lanescope_target::{LaneMask, Register, Space};

use line_info::LineInfo;
use registers::RegisterMap;
pub(crate) use registers::{is_ptx_register, register_size};

use crate::debug_info::DebugInfo;
use crate::dwarf::{Dialect, Dwarf};
use crate::elf::Elf;
use crate::location::Machine;
use crate::module::Readers;
use crate::unwind::{GpuTables, Rules};
use crate::{DebugLevel, Places};

/// What the host compilers put before the name of the function that launches a kernel.
const STUB_PREFIX: &str = "__device_stub_";

/// An image that the driver has relocated.
pub(crate) struct Cubin {
    pub elf: Arc<Elf>,
    frames: OnceLock<GpuTables>,
    registers: OnceLock<RegisterMap>,
}

impl Cubin {
    pub fn new(elf: Arc<Elf>) -> Self {
        Self { elf, frames: OnceLock::new(), registers: OnceLock::new() }
    }

    /// Short of `-G`, the line programs know the inlined calls, and any entries know less.
    pub fn readers(&self) -> Option<Readers> {
        match Dwarf::load(&self.elf, Dialect::Cuda).filter(|dwarf| dwarf.level() == DebugLevel::Full) {
            Some(dwarf) => Some(Readers::of(dwarf)),
            None => LineInfo::read(&self.elf).map(|lines| Readers { code: Arc::new(lines), data: None }),
        }
    }

    pub fn unwind_rules(&self, address: u64) -> Option<Rules> {
        let mut rules = self.frames.get_or_init(|| GpuTables::read(&self.elf, None)).rules(&self.elf, address)?;
        // The table calls the stack pointer unchanged, even once it has moved.
        rules.registers.insert(0, (Register(registers::STACK_POINTER), Rules::cfa_plus(0)));
        Some(rules)
    }

    /// Where the machine's frame has a PTX register.
    pub fn locate(&self, machine: &Machine<'_>, name: u64, lanes: LaneMask) -> Places {
        self.registers.get_or_init(|| RegisterMap::read(&self.elf)).locate(&self.elf, machine, name, lanes)
    }
}

pub(crate) fn space_of_class(class: u64) -> Space {
    match class {
        4 => Space::Constant,
        5 => Space::Global,
        6 => Space::Private,
        7 => Space::Parameter,
        8 => Space::Shared,
        _ => Space::Generic,
    }
}

/// Whether a host function only launches a kernel. nvcc gives it the kernel's name, and its first and last lines.
pub(crate) fn is_launch_stub(elf: &Elf, name: &str, linkage_name: &str) -> bool {
    let symbol = if linkage_name.is_empty() { name } else { linkage_name };
    name.contains(STUB_PREFIX)
        || elf.has_section(".nv_fatbin") && elf.may_have_symbol(&format!("{STUB_PREFIX}{symbol}"))
}
