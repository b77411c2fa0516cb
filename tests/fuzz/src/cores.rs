//! ELF core files, of the host and of AMD's GPUs. `cores.py` makes them.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use lanescope_amd::Amd;
use lanescope_host::Core;
use lanescope_target::{Backend, Host, Pc, Space, Vendor};
use memmap2::Mmap;
use object::LittleEndian as LE;
use object::elf::{EM_AMDGPU, FileHeader64, PT_LOAD};
use object::read::elf::{FileHeader, ProgramHeader};

use crate::patches::{Original, choose, section_table};
use crate::{Target, dumps};

/// A stretch of a core. It is changed in the file itself, which may be too large to copy.
struct Window {
    path: PathBuf,
    start: usize,
    original: Original,
}

fn map(name: &str) -> (PathBuf, Mmap) {
    let path = Path::new(&std::env::var_os("STAND_IN_FOLDER").unwrap()).join(name);
    // SAFETY: the file is changed only after the mapping is dropped.
    (path.clone(), unsafe { Mmap::map(&File::open(path).unwrap()) }.unwrap())
}

/// The headers, and each note with at most `longest` bytes of its body.
fn head(name: &str, longest: usize) -> Window {
    let (path, core) = map(name);
    let segments = FileHeader64::<LE>::parse(&*core).unwrap().program_headers(LE, &*core).unwrap();
    let place = |part: &[u8]| part.as_ptr().addr() - core.as_ptr().addr();
    let notes = segments.iter().filter_map(|segment| segment.notes(LE, &*core).unwrap()).flatten().flatten();
    let mut parts: Vec<Range<usize>> =
        notes.map(|note| place(note.name()) - 12..place(note.desc()) + note.desc().len().min(longest)).collect();
    parts.extend([0..64, 64..64 + size_of_val(segments), 64..64 + size_of_val(segments)]);
    let end = parts.iter().map(|part| part.end).max().unwrap();
    Window { path, start: 0, original: Original::new(core[..end].to_vec(), parts) }
}

/// The first page of each file that the program had mapped, which says where its module lies.
fn first_pages(name: &str) -> Vec<Window> {
    let (path, core) = map(name);
    let segments = FileHeader64::<LE>::parse(&*core).unwrap().program_headers(LE, &*core).unwrap();
    let loads = segments.iter().filter(|segment| segment.p_type(LE) == PT_LOAD && segment.p_filesz(LE) > 0);
    let starts = loads.map(|load| load.p_offset(LE) as usize).filter(|&start| core[start..].starts_with(b"\x7fELF"));
    starts
        .map(|start| Window { path: path.clone(), start, original: Original::whole(core[start..][..1024].into()) })
        .collect()
}

/// Each copy of the GPU's code in the program's memory.
fn code_objects(name: &str) -> Vec<Window> {
    let (path, core) = map(name);
    let is_code =
        |&start: &usize| FileHeader64::<LE>::parse(&core[start..]).is_ok_and(|it| it.e_machine(LE) == EM_AMDGPU);
    let window = |start: usize| {
        let bytes = core.get(start..start + section_table(&core[start..]).end)?;
        let has_symbols = object::Object::symbol_table(&object::File::parse(bytes).ok()?).is_some();
        has_symbols.then(|| Window { path: path.clone(), start, original: Original::elf(bytes.into(), ".symtab") })
    };
    memchr::memmem::find_iter(&core, b"\x7fELF").skip(1).filter(is_code).filter_map(window).collect()
}

fn changing(windows: Vec<Window>, read: fn(&Path)) -> Target {
    Box::new(move |input| {
        let (Window { path, start, original }, changes) = choose(&windows, input);
        let file = File::options().write(true).open(path).unwrap();
        file.write_all_at(&original.changed(changes), *start as u64).unwrap();
        read(path);
        file.write_all_at(&original.bytes, *start as u64).unwrap();
    })
}

fn ask_about_code(backend: &dyn Backend) {
    for wave in backend.waves().unwrap().iter().take(2) {
        let code = wave.pc..Pc(wave.pc.0.saturating_add(32));
        let _ = (backend.disassemble(code.clone()), backend.calls(code));
    }
}

pub fn host() -> Target {
    let mut windows = first_pages("host");
    windows.extend(["host", "host", "host", "host-registers", "host-registers"].map(|name| head(name, 4096)));
    changing(windows, |path| {
        let Ok(mut core) = Core::open(path, None) else { return };
        while core.poll().is_some() {}
        ask_about_code(&core);
        for wave in core.waves().unwrap() {
            let _ = (core.threads(), core.shadow_stack(wave.id));
            let backend: &dyn Backend = &core;
            for register in backend.registers(wave.id, wave.pc).unwrap().iter().flat_map(|group| &group.registers) {
                let value = backend.read_register(wave.id, wave.live, register.register);
                let address =
                    value.get(wave.live.lowest().unwrap()).ok().and_then(|bytes| bytes.first_chunk().copied());
                backend.read_memory(wave.id, wave.live, Space::Generic, &[address.map_or(0, u64::from_le_bytes)], 64);
            }
        }
    })
}

/// The body of the GPU's note is for AMD's library to read, and the stand-in for that is not under test.
pub fn amd() -> Target {
    let mut windows = code_objects("amd");
    assert!(!windows.is_empty(), "the core holds no code object");
    windows.push(head("amd", 0));
    changing(windows, |path| {
        if let Some(Ok(mut dump)) = Amd.is_dump(path).then(|| Amd.open_dump(path, &[])) {
            dumps::ask_everything(&mut *dump);
            ask_about_code(&*dump);
        }
    })
}
