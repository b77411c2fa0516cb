//! Damages real images at random, and asks each everything. `make -C fixtures` and `make -C fixtures/intel` build them.

use std::path::{Path, PathBuf};
use std::process::Command;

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

fn fixture(name: &str) -> Vec<u8> {
    let path: PathBuf = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target/fixtures").join(name);
    std::fs::read(&path).unwrap_or_else(|error| panic!("{}: {error}; run `make -C fixtures free`", path.display()))
}

fn load(bytes: &[u8]) -> Option<Module> {
    let data =
        if bytes.starts_with(b"\x7fELF") { ImageData::Elf(bytes.into()) } else { ImageData::Spirv(bytes.into()) };
    Module::load(&Image { id: ModuleId(0), name: "damaged".into(), base: 0, data, sources: Vec::new() }).ok()
}

fn look_into(ty: &Type, depth: u32) {
    let _ = (ty.name(), ty.size());
    if let (TypeKind::Record(record), 1..) = (ty.strip().kind(), depth) {
        let parts = record.members.iter().map(|member| &member.ty).chain(record.bases.iter().map(|base| &base.ty));
        parts.take(20).for_each(|part| look_into(part, depth - 1));
    }
}

/// Returns how many lines it found.
fn ask_everything(module: Module, pcs: &[Pc]) -> usize {
    let modules = [std::sync::Arc::new(module)];
    let (module, lanes, mut found) = (&modules[0], LaneMask::below(1), 0);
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
        let stack = frames_of(&modules, &state, &wave, &CallStack { lanes, pcs: vec![pc; 3] });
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

/// The parts of an image that are worth damaging, each as likely as the next.
fn targets(bytes: &[u8]) -> Vec<(u64, u64)> {
    let Ok(file) = object::File::parse(bytes) else { return vec![(20, bytes.len() as u64 - 20)] };
    let sections = file.sections().filter(|section| !section.name().unwrap().starts_with(".text"));
    let entries = file.section_by_name(".debug_info").and_then(|section| section.file_range());
    let headers = [(0, 1024), (bytes.len() as u64 - 2048, 2048)];
    let all =
        sections.filter_map(|section| section.file_range()).chain(headers).chain([entries; 16].into_iter().flatten());
    all.filter(|&(_, size)| size > 0).collect()
}

/// The relocated cubin of a recorded core dump.
fn cubin(dump: &str) -> Vec<u8> {
    const RELOCATED_IMAGE: u32 = 0x8000_0007;
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/cuda/dumps").join(dump);
    let dump = Command::new("xz").arg("-dc").arg(path).output().unwrap().stdout;
    let file = ElfFile64::<LittleEndian>::parse(&*dump).unwrap();
    let images =
        file.sections().filter(|section| section.elf_section_header().sh_type.get(LittleEndian).0 == RELOCATED_IMAGE);
    let has_lines = |image: &&[u8]| memchr::memmem::find(image, b"ledger.cu").is_some();
    images.map(|section| section.data().unwrap()).find(has_lines).unwrap().to_vec()
}

/// A zebin as the driver leaves it when the compiler has lost the names by which its debug info refers to its code.
fn scrambled_zebin(name: &str) -> Vec<u8> {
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

fn survives_damage(whole: &[u8], source: &str) {
    let module = load(whole).unwrap();
    let file = module.source_files().iter().find(|file| file.ends_with(source));
    let lines = module.lines_with_code(file.unwrap(), 0..=u32::MAX);
    let matches = lines.iter().step_by(4).flat_map(|&(line, _)| module.resolve_line(file.unwrap(), line));
    let pcs: Vec<Pc> = matches.map(|found| found.pc).collect();
    assert_eq!(module.take_warnings(), Vec::<String>::new());
    assert!(ask_everything(module, &pcs) > 0);

    let (targets, mut seed) = (targets(whole), 1_u64);
    let mut random = |below: u64| {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (seed >> 24) % below
    };
    let rounds = std::env::var("LANESCOPE_DAMAGE_ROUNDS").map_or(150, |rounds| rounds.parse().unwrap());
    let mut still_useful = 0;
    for round in 0..rounds {
        let mut bytes = whole.to_vec();
        for _ in 0..=random(12) {
            let (start, size) = targets[random(targets.len() as u64) as usize];
            let at = (start + random(size)) as usize;
            match random(4) {
                0 => bytes[at..].iter_mut().take(8).for_each(|byte| *byte = 0xff),
                1 => bytes[at] = bytes[at].wrapping_add(1),
                _ => bytes[at] = random(256) as u8,
            }
        }
        if round % 25 == 0 {
            bytes.truncate(random(bytes.len() as u64) as usize);
        }
        still_useful += load(&bytes).map_or(0, |module| ask_everything(module, &pcs).min(1));
    }
    assert!(still_useful > 0, "no damaged copy got as far as a line");
}

#[test]
fn gcc_dwarf_2() {
    survives_damage(&fixture("host/values-gcc-2"), "values.c");
}

#[test]
fn clang_dwarf_5() {
    survives_damage(&fixture("host/objects-clang-5"), "objects.cpp");
}

#[test]
fn optimised_dwarf() {
    survives_damage(&fixture("host/optimised-gcc"), "optimised.c");
}

#[test]
fn spirv() {
    survives_damage(&fixture("spirv/transform.spv"), "transform.cl");
}

#[test]
fn cubin_with_variables() {
    survives_damage(&cubin("ledger.nvcudmp.xz"), "ledger.cu");
}

#[test]
fn cubin_with_lines() {
    survives_damage(&cubin("ledger-lines.nvcudmp.xz"), "ledger.cu");
}

#[test]
fn zebin() {
    let bytes = scrambled_zebin("intel/features-xe2.zebin");
    let (module, file) = (load(&bytes).unwrap(), object::File::parse(&*bytes).unwrap());
    for kernel in ["calls", "values", "neighbours"] {
        let start = file.section_by_name(&format!(".text.{kernel}")).unwrap().address();
        let frames = module.frames_at(Pc(start));
        assert!(&*frames[0].function == kernel && frames[0].location.is_some(), "{kernel}");
    }
    survives_damage(&bytes, "features.cl");
}

#[test]
fn intel_kernel_in_the_older_format() {
    survives_damage(&fixture("intel/features-hpg-old.calls.elf"), "features.cl");
}
