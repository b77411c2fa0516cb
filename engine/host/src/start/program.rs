//! What can be told about a program before it runs.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{ErrorKind, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

pub use lanescope_target::ProgramFacts;
use nix::unistd::{AccessFlags, access};
use object::read::elf::{ElfFile64, ProgramHeader};
use object::{Architecture, LittleEndian, Object, ObjectKind, ObjectSymbol, ReadCache};

use crate::LaunchError;

/// The kernel reads no more of a script's first line.
const HEAD_SIZE: u64 = 256;

/// Fails unless `path` is a program that can be debugged here.
pub fn inspect_program(path: &Path) -> Result<ProgramFacts, LaunchError> {
    let unreadable = |error: std::io::Error| match error.kind() {
        ErrorKind::NotFound => LaunchError::Missing(path.into()),
        _ => LaunchError::Unreadable(path.into(), error),
    };
    let not_a_program = |kind| LaunchError::NotAProgram { path: path.into(), kind };
    let metadata = path.metadata().map_err(unreadable)?;
    if metadata.is_dir() {
        return Err(LaunchError::Folder(path.into()));
    }
    if !metadata.is_file() {
        return Err(not_a_program("a device, pipe or socket"));
    }
    let file = File::open(path).map_err(unreadable)?;
    let mut head = Vec::new();
    (&file).take(HEAD_SIZE).read_to_end(&mut head).map_err(unreadable)?;
    if let Some(interpreter) = interpreter(&head) {
        return Err(LaunchError::Script { path: path.into(), interpreter });
    }
    if access(path, AccessFlags::X_OK).is_err() {
        return Err(LaunchError::NotExecutable(path.into()));
    }
    match head.as_slice() {
        [0x7f, b'E', b'L', b'F', ..] => {}
        [] => return Err(not_a_program("an empty file")),
        [b'M', b'Z', ..] => return Err(not_a_program("a Windows program")),
        [0xcf, 0xfa, 0xed, 0xfe, ..] => return Err(not_a_program("a macOS program")),
        _ => return Err(not_a_program("a text or data file")),
    }

    let data = ReadCache::new(file);
    let damaged = |_| not_a_program("a damaged ELF file");
    let architecture = object::File::parse(&data).map_err(damaged)?.architecture();
    if architecture != Architecture::X86_64 {
        return Err(LaunchError::Architecture { path: path.into(), architecture: format!("{architecture:?}") });
    }
    let elf = ElfFile64::<LittleEndian, _>::parse(&data).map_err(damaged)?;
    match elf.kind() {
        ObjectKind::Core => return Err(not_a_program("a core dump")),
        ObjectKind::Relocatable => return Err(not_a_program("an object file")),
        _ if elf.entry() == 0 => return Err(not_a_program("a shared library")),
        _ => {}
    }
    let loader = elf.elf_program_headers().iter().find_map(|header| header.interpreter(LittleEndian, &data).ok()?);
    if let Some(loader) = loader.map(|name| Path::new(OsStr::from_bytes(name)))
        && loader.is_absolute()
        && !loader.exists()
    {
        return Err(LaunchError::NoLoader { path: path.into(), loader: loader.into() });
    }
    let calls_cuda = elf.dynamic_symbols().any(|symbol| {
        symbol.is_undefined() && matches!(symbol.name_bytes(), Ok(b"cuInit" | b"cudaMalloc" | b"cudaLaunchKernel"))
    });
    let libraries = elf.import_libraries().into_iter().flatten().flatten();
    Ok(ProgramFacts {
        needs_cuda: calls_cuda || elf.section_by_name(".nv_fatbin").is_some(),
        libraries: libraries.map(|library| String::from_utf8_lossy(library.name()).into_owned()).collect(),
    })
}

/// The program that a `#!` line names, seen through `env`.
fn interpreter(head: &[u8]) -> Option<String> {
    let text = String::from_utf8_lossy(head.strip_prefix(b"#!")?);
    let mut words = text.lines().next()?.split_whitespace();
    let first = words.next()?;
    let behind_env = words.find(|word| !word.starts_with('-') && !word.contains('='));
    Some(behind_env.filter(|_| first.ends_with("/env")).unwrap_or(first).to_owned())
}
