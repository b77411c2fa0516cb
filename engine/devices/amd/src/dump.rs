//! Core files. The GPU's state is a note for the library, and lies for the rest in the program's memory.

use std::cell::RefCell;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use lanescope_target::{Error, Result, Unfinished, patience};
use memmap2::{MmapMut, MmapOptions};
use object::LittleEndian as LE;
use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader};

const NOTE_OWNER: &[u8] = b"AMDGPU";
const STATE_NOTE: u32 = 33;
const PAGE: u64 = 4096;
const HEADER_SIZE: u16 = 64;
const SEGMENT_SIZE: u16 = 56;

/// One core file, in a private copy.
struct Core {
    bytes: MmapMut,
    /// The addresses of each piece of memory, and where the file has it.
    segments: Vec<(Range<u64>, usize)>,
    state: Option<Vec<u8>>,
}

impl Core {
    fn open(path: &Path) -> io::Result<Self> {
        // SAFETY: a file that shrinks while it is mapped would fault, as any core file that is being read would.
        let bytes = unsafe { MmapOptions::new().no_reserve_swap().map_copy(&File::open(path)?) }?;
        let header = FileHeader64::<LE>::parse(&*bytes).map_err(io::Error::other)?;
        let (mut segments, mut state) = (Vec::new(), None);
        for segment in header.program_headers(LE, &*bytes).map_err(io::Error::other)? {
            let mut notes = segment.notes(LE, &*bytes).ok().flatten();
            while let Some(Ok(Some(note))) = notes.as_mut().map(|notes| notes.next()) {
                if header.e_type(LE) == elf::ET_CORE && note.name() == NOTE_OWNER && note.n_type(LE).0 == STATE_NOTE {
                    state = Some(note.desc().to_vec());
                }
            }
            // A file that was cut short keeps what it has.
            let (start, offset) = (segment.p_vaddr(LE), segment.p_offset(LE));
            let size = segment.p_filesz(LE).min((bytes.len() as u64).saturating_sub(offset));
            if segment.p_type(LE) == elf::PT_LOAD {
                segments.push((start..start.saturating_add(size), offset as usize));
            }
        }
        Ok(Self { bytes, segments, state })
    }

    fn memory_from(&mut self, address: u64) -> Option<&mut [u8]> {
        let (span, offset) = self.segments.iter().find(|(span, _)| span.contains(&address))?;
        self.bytes.get_mut(offset + (address - span.start) as usize..offset + (span.end - span.start) as usize)
    }
}

pub fn holds_gpu(path: &Path) -> bool {
    Core::open(path).is_ok_and(|core| core.state.is_some())
}

/// The runtime writes a core of the GPU's memory alone, and the list of its code is in the host's.
pub struct Cores {
    pub state: Vec<u8>,
    files: RefCell<Vec<Core>>,
}

impl Cores {
    pub fn open(path: &Path, all: &[PathBuf]) -> Result<Self> {
        let mut own = Core::open(path).map_err(|error| Error::Failed(error.to_string()))?;
        let state = own.state.take().ok_or_else(|| Error::Failed("it has no note of a GPU's state".into()))?;
        let others = all.iter().filter(|other| *other != path).filter_map(|other| Core::open(other).ok());
        Ok(Self { state, files: RefCell::new([own].into_iter().chain(others).collect()) })
    }

    pub fn read(&self, address: u64, into: &mut [u8]) -> io::Result<usize> {
        self.with_memory(address, into.len(), |memory| into[..memory.len()].copy_from_slice(memory))
    }

    /// The file stays as it is.
    pub fn write(&self, address: u64, bytes: &[u8]) -> io::Result<usize> {
        self.with_memory(address, bytes.len(), |memory| memory.copy_from_slice(&bytes[..memory.len()]))
    }

    fn with_memory(&self, address: u64, most: usize, work: impl FnOnce(&mut [u8])) -> io::Result<usize> {
        let mut files = self.files.borrow_mut();
        let memory = files.iter_mut().find_map(|core| core.memory_from(address)).ok_or(io::ErrorKind::NotFound)?;
        let size = memory.len().min(most);
        work(&mut memory[..size]);
        Ok(size)
    }
}

/// Writes a core that needs no other beside it. Zeros take no room.
pub fn write(path: &Path, pid: u32, memory: &File, state: &[u8]) -> io::Result<Unfinished> {
    let mut spans = mappings(&std::fs::read_to_string(format!("/proc/{pid}/maps"))?);
    spans.retain(|span| memory.read_exact_at(&mut [0], span.start).is_ok());
    let count = u16::try_from(spans.len() + 1).map_err(|_| io::Error::other("the program has too many mappings"))?;

    let mut note = [NOTE_OWNER.len() as u32 + 1, state.len() as u32, STATE_NOTE].map(u32::to_le_bytes).concat();
    for part in [NOTE_OWNER, state] {
        note.extend(part);
        note.resize(note.len().next_multiple_of(4), 0);
    }
    let mut head = file_header(count);
    let mut offset = u64::from(HEADER_SIZE) + u64::from(count) * u64::from(SEGMENT_SIZE);
    head.extend(segment(elf::PT_NOTE.0, offset, 0..note.len() as u64, 4));
    offset = (offset + note.len() as u64).next_multiple_of(PAGE);

    let ((file, unfinished), mut chunk) = (Unfinished::create(path)?, vec![0; 1 << 16]);
    let zeros = chunk.clone();
    for span in spans {
        let mut end = span.start;
        while let wanted @ 1.. = chunk.len().min((span.end - end) as usize)
            && let Ok(size @ 1..) = memory.read_at(&mut chunk[..wanted], end)
        {
            if patience::is_given_up() {
                return Err(io::ErrorKind::Interrupted.into());
            }
            if chunk[..size] != zeros[..size] {
                file.write_all_at(&chunk[..size], offset + (end - span.start))?;
            }
            end += size as u64;
        }
        head.extend(segment(elf::PT_LOAD.0, offset, span.start..end, PAGE));
        offset += end - span.start;
    }
    file.set_len(offset)?;
    file.write_all_at(&[head, note].concat(), 0).map(|()| unfinished)
}

/// All but the code and constants of the host's files. A card's own memory is shared, and may have no rights at all.
fn mappings(maps: &str) -> Vec<Range<u64>> {
    let span = |line: &str| {
        let fields: Vec<&str> = line.split_whitespace().collect();
        let &[span, rights, _, _, inode, ..] = &fields[..] else { return None };
        let (start, end) = span.split_once('-')?;
        let is_own = rights.starts_with('r') && (rights.contains('w') || inode == "0");
        (is_own || rights.contains('s'))
            .then_some(u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?)
    };
    maps.lines().filter_map(span).collect()
}

fn file_header(segments: u16) -> Vec<u8> {
    // 64 bits, little-endian, version 1, for AMD's HSA runtime.
    let mut header = b"\x7fELF\x02\x01\x01\x40\0\0\0\0\0\0\0\0".to_vec();
    header.extend([elf::ET_CORE.0, elf::EM_AMDGPU.0, 1, 0].map(u16::to_le_bytes).concat());
    header.extend([0, HEADER_SIZE.into(), 0].map(u64::to_le_bytes).concat());
    header.extend([0, 0, HEADER_SIZE, SEGMENT_SIZE, segments, 0, 0, 0].map(u16::to_le_bytes).concat());
    header
}

fn segment(kind: u32, offset: u64, span: Range<u64>, alignment: u64) -> Vec<u8> {
    let (kind_and_rights, size) = (u64::from(kind) | u64::from(elf::PF_R.0) << 32, span.end - span.start);
    [kind_and_rights, offset, span.start, 0, size, size, alignment].map(u64::to_le_bytes).concat()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_cards_memory_is_dumped_though_the_host_may_not_touch_it() {
        let maps = "1000-2000 ---s 1000 00:05 7 /dev/dri/renderD128\n2000-3000 ---p 0 00:00 0\n\
                    3000-4000 r-xp 0 08:01 9 /bin/true\n4000-5000 rw-p 0 08:01 9 /bin/true";
        assert_eq!(super::mappings(maps), [0x1000..0x2000, 0x4000..0x5000]);
    }
}
