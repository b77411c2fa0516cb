//! The notes of a core file: its threads, and the files that were mapped.

use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use lanescope_target::{Result, Unavailable};
use libc::user_regs_struct;
use nix::unistd::Pid;
use object::LittleEndian as LE;
use object::elf::{
    NT_AUXV, NT_FILE, NT_FPREGSET, NT_PRPSINFO, NT_PRSTATUS, NT_SIGINFO, NT_X86_XSTATE, ProgramHeader64,
};
use object::read::elf::ProgramHeader;

use crate::os::ptrace::{NT_X86_SHSTK, SignalInfo};
use crate::registers::{Source, from_note};

const NT_X86_XSAVE_LAYOUT: u32 = 0x205;

pub struct Thread {
    pub tid: u32,
    pub signal: i32,
    pub signal_info: Option<SignalInfo>,
    pub general: user_regs_struct,
    pub extended: Vec<u8>,
    shadow_stack_pointer: Option<u64>,
}

impl Source for Thread {
    fn general(&self) -> user_regs_struct {
        self.general
    }

    fn extended(&self) -> Result<Vec<u8>> {
        if self.extended.is_empty() {
            Err(Unavailable::other("not recorded").into())
        } else {
            Ok(self.extended.clone())
        }
    }

    fn shadow_stack_pointer(&self) -> Option<u64> {
        self.shadow_stack_pointer
    }
}

pub struct MappedFile {
    pub range: Range<u64>,
    pub offset: u64,
    pub path: PathBuf,
}

#[derive(Default)]
pub struct Notes {
    pub pid: u32,
    pub name: String,
    /// The one that caused the dump is first.
    pub threads: Vec<Thread>,
    pub auxiliary: Vec<u8>,
    pub files: Vec<MappedFile>,
    pub xsave_layout: Option<Vec<u8>>,
}

fn field<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
    bytes.get(offset..)?.first_chunk().copied()
}

impl Notes {
    /// Takes what can be read, up to any damage.
    pub fn parse(core: &[u8], headers: &[ProgramHeader64<LE>]) -> Self {
        let mut notes = Self::default();
        let all = headers.iter().filter_map(|header| header.notes(LE, core).ok()?).flatten().map_while(Result::ok);
        for note in all.filter(|note| matches!(note.name(), b"CORE" | b"LINUX")) {
            if notes.take(note.n_type(LE), note.desc()).is_none() {
                break;
            }
        }
        notes
    }

    /// The offsets are those of `elf_prstatus`, `elf_prpsinfo` and `siginfo_t`. A thread's notes follow its status.
    fn take(&mut self, kind: object::elf::NoteType, body: &[u8]) -> Option<()> {
        let number = |offset| field(body, offset).map(i32::from_le_bytes);
        let word = |offset| field(body, offset).map(u64::from_le_bytes);
        match kind {
            NT_PRSTATUS => self.threads.push(Thread {
                tid: number(32)? as u32,
                signal: field(body, 12).map(i16::from_le_bytes)?.into(),
                signal_info: None,
                general: from_note(body.get(112..)?)?,
                extended: Vec::new(),
                shadow_stack_pointer: None,
            }),
            NT_PRPSINFO => {
                self.pid = number(24)? as u32;
                self.name =
                    String::from_utf8_lossy(field::<16>(body, 40)?.split(|byte| *byte == 0).next()?).into_owned();
            }
            NT_SIGINFO => {
                let sender = Pid::from_raw(number(16)?);
                self.threads.last_mut()?.signal_info =
                    Some(SignalInfo { number: number(0)?, code: number(8)?, address: word(16)?, sender });
            }
            NT_FPREGSET | NT_X86_XSTATE => {
                let thread = self.threads.last_mut()?;
                if body.len() > thread.extended.len() {
                    thread.extended = body.to_vec();
                }
            }
            NT_AUXV => self.auxiliary = body.to_vec(),
            NT_FILE => {
                let (count, page_size) = (usize::try_from(word(0)?).ok()?, word(8)?);
                let names = body.get(count.checked_mul(24)?.checked_add(16)?..)?.split(|byte| *byte == 0);
                for (at, name) in (16..).step_by(24).take(count).zip(names) {
                    let (range, offset) = (word(at)?..word(at + 8)?, word(at + 16)?.checked_mul(page_size)?);
                    self.files.push(MappedFile { range, offset, path: OsStr::from_bytes(name).into() });
                }
            }
            _ if kind.0 == NT_X86_SHSTK => self.threads.last_mut()?.shadow_stack_pointer = Some(word(0)?),
            _ if kind.0 == NT_X86_XSAVE_LAYOUT => self.xsave_layout = Some(body.to_vec()),
            _ => {}
        }
        Some(())
    }
}
