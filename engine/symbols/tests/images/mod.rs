//! Real images, and every question that a module answers. The fuzzer in `tests/fuzz` shares this file.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use lanescope_symbols::{Frame, Module, Type, TypeKind, frames_of, unwind};
use lanescope_target::{
    Address, Allocation, CallStack, Column, Image, ImageData, Inspect, Lane, LaneMask, ModuleId, Pc, Register, Space,
    Wave, WaveId,
};
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol};

/// Every register and every word of memory holds the same address.
struct Filled(u64);

impl Inspect for Filled {
    fn read_register(&self, wave: WaveId, lanes: LaneMask, _: Register) -> Column {
        self.read_memory(wave, lanes, Space::Generic, &[], 8)
    }

    fn read_memory(&self, _: WaveId, lanes: LaneMask, _: Space, _: &[u64], size: usize) -> Column {
        let mut column = Column::new(size, lanes);
        for lane in lanes.iter() {
            column.slot(lane).iter_mut().zip(self.0.to_le_bytes().iter().cycle()).for_each(|(to, from)| *to = *from);
        }
        column
    }

    fn call_stacks(&self, _: WaveId) -> Option<Vec<CallStack>> {
        None
    }

    fn allocation(&self, _: Option<WaveId>, _: Address) -> Option<Allocation> {
        None
    }
}

pub fn fixture(name: &str) -> Vec<u8> {
    let path: PathBuf = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target/fixtures").join(name);
    std::fs::read(&path).unwrap_or_else(|error| panic!("{}: {error}; run `make -C fixtures free`", path.display()))
}

pub fn load(bytes: &[u8]) -> Option<Arc<Module>> {
    let data =
        if bytes.starts_with(b"\x7fELF") { ImageData::Elf(bytes.into()) } else { ImageData::Spirv(bytes.into()) };
    Module::load(&Image { id: ModuleId(0), name: "damaged".into(), base: 0, data, sources: Vec::new() })
        .ok()
        .map(Arc::new)
}

fn look_into(ty: &Type, depth: u32) {
    let _ = (ty.name(), ty.size());
    if let (TypeKind::Record(record), 1..) = (ty.strip().kind(), depth) {
        let parts = record.members.iter().map(|member| &member.ty).chain(record.bases.iter().map(|base| &base.ty));
        parts.take(20).for_each(|part| look_into(part, depth - 1));
    }
}

/// Returns how many lines it found.
pub fn ask_everything(module: &Arc<Module>, pcs: &[Pc]) -> usize {
    let (modules, lanes, mut found) = ([module.clone()], LaneMask::below(1), 0);
    let _ = (module.debug_level(), module.names_with_prefix("", 10), module.function_entries("main"));
    for file in module.source_files().iter().take(3) {
        let _ = (module.resolve_line(file, 12), module.lines_with_code(file, 0..=u32::MAX));
    }
    for name in ["counter", "Point", "blue", "shapes::made", "main"] {
        let from = pcs.first().copied();
        let _ = (module.global(name, from), module.enumerator(name, from), module.functions(name, from));
        module.find_type(name, from).inspect(|ty| look_into(ty, 3));
    }
    for &pc in pcs {
        let (state, wave) = (Filled(pc.0), Wave::host_thread(WaveId(1), pc, None));
        let _ = (module.line_span(pc), module.function_at(pc), module.symbol_at(pc.0), module.shared_variables(pc));
        let stack = frames_of(&modules, &CallStack { lanes, pcs: vec![pc; 3] });
        let frames: Vec<Frame> = [unwind(&modules, &state, &wave, 8), stack].concat();
        found += module.frames_at(pc).iter().filter(|frame| frame.location.is_some()).count();
        for variable in (0..module.frames_at(pc).len()).flat_map(|depth| module.locals(pc, depth)) {
            look_into(&variable.type_in(module, &state, &wave, &frames[0], Lane(0)), 2);
            for frame in &frames {
                variable.locate(module, &state, &wave, frame, lanes).read(&state, wave.id, lanes, 0, 8);
            }
        }
    }
    found
}

pub fn cuda_dump(name: &str) -> Vec<u8> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/cuda/dumps").join(name);
    Command::new("xz").arg("-dc").arg(path).output().unwrap().stdout
}

/// The relocated cubin of a recorded core dump.
pub fn cubin(dump: &str) -> Vec<u8> {
    const RELOCATED_IMAGE: u32 = 0x8000_0007;
    let dump = cuda_dump(dump);
    let file = ElfFile64::<LittleEndian>::parse(&*dump).unwrap();
    let images =
        file.sections().filter(|section| section.elf_section_header().sh_type.get(LittleEndian).0 == RELOCATED_IMAGE);
    let has_lines = |image: &&[u8]| memchr::memmem::find(image, b"ledger.cu").is_some();
    images.map(|section| section.data().unwrap()).find(has_lines).unwrap().to_vec()
}

/// A zebin as the driver leaves it when the compiler has lost the names by which its debug info refers to its code.
pub fn scrambled_zebin(name: &str) -> Vec<u8> {
    const EXECUTABLE: u8 = 2;
    let (whole, mut bytes) = (fixture(name), fixture(name));
    let file = ElfFile64::<LittleEndian>::parse(&*whole).unwrap();
    let (headers, symbols) = (file.elf_header().e_shoff.get(LittleEndian), file.section_by_name(".symtab").unwrap());
    bytes[16] = EXECUTABLE;
    for section in file.sections().filter(|section| section.name().unwrap().starts_with(".text.")) {
        let address = (section.index().0 as u64) << 20;
        bytes[headers as usize + section.index().0 * 64 + 16..][..8].copy_from_slice(&address.to_le_bytes());
    }
    for symbol in file.symbols().filter(|symbol| symbol.name().unwrap().starts_with(".text.")) {
        bytes[symbols.file_range().unwrap().0 as usize + symbol.index().0 * 24..][..4].fill(0);
    }
    bytes
}

/// Where breakpoints on every fourth line of a source would go.
pub fn stops_in(module: &Module, source: &str) -> Vec<Pc> {
    let file = module.source_files().iter().find(|file| file.ends_with(source)).unwrap();
    let lines = module.lines_with_code(file, 0..=u32::MAX);
    lines.iter().step_by(4).flat_map(|&(line, _)| module.resolve_line(file, line)).map(|found| found.pc).collect()
}

/// The stack of a thread whose return addresses have been wiped.
pub fn unwound_in_zeros(module: &Arc<Module>, pc: Pc) -> Vec<Frame> {
    unwind(std::slice::from_ref(module), &Filled(0), &Wave::host_thread(WaveId(1), pc, None), 8)
}
