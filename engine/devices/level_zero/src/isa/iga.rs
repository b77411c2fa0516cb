//! Disassembly by `libiga64`, which is part of Intel's graphics compiler and is loaded when it is first needed.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

use lanescope_target::Pc;
use libloading::Library;

use super::{FULL_SIZE, Generation, Instruction, instructions};

const LIBRARIES: [&str; 2] = ["libiga64.so.2", "libiga64.so.1"];
const SUCCESS: c_int = 0;
const NUMERIC_LABELS: u32 = 0x01;
const BOOLEAN_FUNCTIONS: u32 = 0x80;

#[repr(C)]
struct ContextOptions {
    size: usize,
    generation: u32,
}

#[repr(C)]
struct Options {
    size: u32,
    formatting: u32,
    rest: [u32; 4],
}

type Handle = *mut c_void;

struct Api {
    create: unsafe extern "C" fn(*const ContextOptions, *mut Handle) -> c_int,
    release: unsafe extern "C" fn(Handle) -> c_int,
    disassemble:
        unsafe extern "C" fn(Handle, *const Options, *const u8, *const (), *mut (), *mut *const c_char) -> c_int,
    _library: Library,
}

struct Context {
    api: &'static Api,
    handle: Handle,
}

/// Every whole instruction in `code`. Where there is no disassembler for it, the text is hex, and says why.
pub fn disassemble(generation: Generation, pc: Pc, code: &[u8]) -> Vec<lanescope_target::Instruction> {
    let (mut context, mut next) = (Context::new(generation), pc);
    let listed = instructions(code, generation).map(|instruction| {
        let (pc, bytes) = (next, instruction.bytes());
        next = Pc(pc.0.wrapping_add(bytes.len() as u64));
        let text = match &mut context {
            Ok(context) => context.text(instruction).ok_or("not an instruction"),
            Err(why) => Err(*why),
        };
        let text = match (text, instruction.call_target(pc.0)) {
            (Ok(text), Some(target)) => format!("{text} // {}", Pc(target)),
            (Ok(text), None) => text,
            (Err(why), _) => format!("{} // {why}", in_hex(bytes)),
        };
        lanescope_target::Instruction { pc, bytes: bytes.to_vec(), text }
    });
    listed.collect()
}

fn in_hex(bytes: &[u8]) -> String {
    let words = bytes.as_chunks().0.iter().map(|&word| format!("{:#010x}", u32::from_le_bytes(word)));
    format!(".word {}", words.collect::<Vec<_>>().join(", "))
}

impl Api {
    fn load(name: &str) -> Option<Self> {
        // SAFETY: the library has no initialiser with a precondition, and the signatures are those of iga.h.
        unsafe {
            let library = Library::new(name).ok()?;
            Some(Self {
                create: *library.get(b"iga_context_create").ok()?,
                release: *library.get(b"iga_context_release").ok()?,
                disassemble: *library.get(b"iga_context_disassemble_instruction").ok()?,
                _library: library,
            })
        }
    }
}

impl Context {
    fn new(generation: Generation) -> Result<Self, &'static str> {
        static API: OnceLock<Option<Api>> = OnceLock::new();
        let api = API.get_or_init(|| LIBRARIES.into_iter().find_map(Api::load)).as_ref();
        let api = api.ok_or("to disassemble, install libiga64 from Intel's graphics compiler")?;
        let generation = match generation {
            Generation::XeHpg => 0x0100_0002,
            Generation::XeHpc => 0x0100_0004,
            Generation::Xe2 => 0x0200_0000,
        };
        let mut handle = null_mut();
        // SAFETY: both pointers are valid for the call.
        match unsafe { (api.create)(&ContextOptions { size: size_of::<ContextOptions>(), generation }, &mut handle) } {
            SUCCESS => Ok(Self { api, handle }),
            _ => Err("to disassemble, install a newer libiga64: this one does not know the GPU"),
        }
    }

    fn text(&mut self, instruction: Instruction<'_>) -> Option<String> {
        let mut padded = [0; FULL_SIZE];
        padded[..instruction.bytes().len()].copy_from_slice(instruction.bytes());
        let options =
            Options { size: size_of::<Options>() as u32, formatting: NUMERIC_LABELS | BOOLEAN_FUNCTIONS, rest: [0; 4] };
        let mut text = null();
        // SAFETY: the handle is live, the input has the 16 bytes that may be read, and the text lasts until the next call.
        let text = unsafe {
            let status = (self.api.disassemble)(self.handle, &options, padded.as_ptr(), null(), null_mut(), &mut text);
            (status == SUCCESS && !text.is_null()).then(|| CStr::from_ptr(text).to_string_lossy())?
        };
        Some(text.split_whitespace().collect::<Vec<_>>().join(" ")).filter(|text| !text.is_empty())
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: the handle is live, and is not used again.
        unsafe { (self.api.release)(self.handle) };
    }
}
