//! The driver's library, and the one place where its debugger API is called.

use std::cell::RefCell;
use std::ffi::c_void;
use std::fs::File;
use std::io::{BufWriter, ErrorKind, Write};
use std::sync::OnceLock;

use lanescope_target::{Error, Result};
use libloading::Library;

use super::status::Status;

const NAME: &str = "libcuda.so.1";
/// The first driver that reports all warps in one call.
const OLDEST: (u32, u32) = (12, 4);
/// The newest revision whose records this crate knows.
const NEWEST: Version = Version { major: 13, minor: 0, revision: 163 };
/// Names a file to which every call and its answer are written.
const RECORD_VARIABLE: &str = "LANESCOPE_CUDA_RECORD";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    pub major: u32,
    pub minor: u32,
    pub revision: u32,
}

/// It stays loaded, since it starts threads of its own.
pub struct Driver {
    library: Library,
    /// What both the driver and this crate speak.
    pub version: Version,
}

impl Driver {
    pub fn get() -> Result<&'static Self> {
        static DRIVER: OnceLock<Result<Driver>> = OnceLock::new();
        DRIVER.get_or_init(Self::load).as_ref().map_err(Error::clone)
    }

    fn load() -> Result<Self> {
        // SAFETY: the driver's initialisers have no preconditions.
        let library = unsafe { Library::new(NAME) }.map_err(|error| {
            Error::Unsupported(format!(
                "CUDA needs an NVIDIA GPU and its driver, and no driver was found ({error}). \
                 Install it, or start the container with its GPUs"
            ))
        })?;
        let mut driver = Self { library, version: NEWEST };
        let (mut major, mut minor, mut revision) = (0, 0, 0);
        type GetVersion = unsafe extern "C" fn(&mut u32, &mut u32, &mut u32) -> u32;
        // SAFETY: this is the function's documented signature.
        unsafe {
            std::mem::transmute::<*mut c_void, GetVersion>(driver.symbol("cudbgGetAPIVersion")?)(
                &mut major,
                &mut minor,
                &mut revision,
            );
        }
        if (major, minor) < OLDEST {
            return Err(Error::Unsupported(format!(
                "the NVIDIA driver is too old: it is for CUDA {major}.{minor}, and debugging needs 12.4. \
                 Install driver 550 or later"
            )));
        }
        let control = "/dev/nvidiactl";
        if File::options()
            .read(true)
            .write(true)
            .open(control)
            .is_err_and(|why| why.kind() == ErrorKind::PermissionDenied)
        {
            return Err(Error::Failed(format!("no permission to open {control}. Join the group that owns it")));
        }
        driver.version = NEWEST.min(Version { major, minor, revision });
        Ok(driver)
    }

    /// The address in the debugger's own copy.
    pub fn symbol(&self, name: &str) -> Result<*mut c_void> {
        // SAFETY: only the address is taken.
        let found = unsafe { self.library.get::<*mut c_void>(name.as_bytes()) };
        found.map(|symbol| *symbol).map_err(|_| {
            Error::Unsupported(format!("{NAME} has no {name}, so it is a stub or too old. Install driver 550 or later"))
        })
    }

    /// Where the debugger's own copy is loaded.
    pub fn base(&self) -> Result<u64> {
        let symbol = self.symbol("cudbgGetAPI")?;
        // SAFETY: all zeros is a valid `Dl_info`, and `dladdr` only fills it.
        let info = unsafe {
            let mut info: libc::Dl_info = std::mem::zeroed();
            libc::dladdr(symbol, &raw mut info);
            info
        };
        Ok(info.dli_fbase as u64)
    }

    pub fn set_own(&self, global: &str, value: u32) -> Result<()> {
        // SAFETY: the handshake's globals are aligned 32-bit words, which the driver reads only once it is initialised.
        unsafe { self.symbol(global)?.cast::<u32>().write_volatile(value) };
        Ok(())
    }

    pub fn table(&self) -> Result<Table> {
        let Version { major, minor, revision } = self.version;
        let mut entries = std::ptr::null();
        type GetTable = unsafe extern "C" fn(u32, u32, u32, &mut *const Entry) -> u32;
        // SAFETY: this is the function's documented signature.
        let status = unsafe {
            std::mem::transmute::<*mut c_void, GetTable>(self.symbol("cudbgGetAPI")?)(
                major,
                minor,
                revision,
                &mut entries,
            )
        };
        Status::check(status).map_err(|status| status.error("offer its debugger API"))?;
        let create = |path| {
            let mut file = BufWriter::new(File::create(path)?);
            file.write_all([major, minor, revision].map(u32::to_le_bytes).as_flattened()).map(|()| file)
        };
        let recording = std::env::var_os(RECORD_VARIABLE).map(create).transpose();
        let recording = recording.map_err(|error| Error::Failed(format!("cannot write {RECORD_VARIABLE}: {error}")))?;
        Ok(Table { entries, recording: recording.map(RefCell::new) })
    }
}

/// Each call is handed to a thread of the driver's and back. That thread inherits this, and the hand-over on one
/// processor makes a read three times as fast.
pub fn stay_on_this_processor() {
    // SAFETY: all zeros is an empty set, the index is within it, and the size is its own.
    unsafe {
        if let here @ 0..libc::CPU_SETSIZE = libc::sched_getcpu() {
            let mut set: libc::cpu_set_t = std::mem::zeroed();
            libc::CPU_SET(here as usize, &mut set);
            libc::sched_setaffinity(0, size_of_val(&set), &raw const set);
        }
    }
}

/// Every entry takes at most eight integers or pointers, which the platform's convention passes alike.
type Entry = unsafe extern "C" fn(u64, u64, u64, u64, u64, u64, u64, u64) -> u32;

pub enum Argument<'a> {
    Word(u64),
    In(&'a [u8]),
    Out(&'a mut [u8]),
}

pub struct Table {
    entries: *const Entry,
    recording: Option<RefCell<BufWriter<File>>>,
}

impl Table {
    pub fn is_recording(&self) -> bool {
        self.recording.is_some()
    }

    /// # Safety
    /// The driver's version must have entry `number`, and each buffer must be as large as that entry takes it to be.
    pub unsafe fn call(&self, number: u16, arguments: &mut [Argument]) -> Result<(), Status> {
        let mut words = [0; 8];
        for (word, argument) in words.iter_mut().zip(arguments.iter_mut()) {
            *word = match argument {
                Argument::Word(value) => *value,
                Argument::In(bytes) => bytes.as_ptr() as u64,
                Argument::Out(bytes) => bytes.as_mut_ptr() as u64,
            };
        }
        let [a, b, c, d, e, f, g, h] = words;
        let began = std::time::Instant::now();
        // SAFETY: the caller's promise.
        let status = unsafe { (*self.entries.add(number.into()))(a, b, c, d, e, f, g, h) };
        tracing::debug!("entry {number} {:x?} answered {status} in {:?}", &words[..arguments.len()], began.elapsed());
        if let Some(Err(error)) =
            self.recording.as_ref().map(|file| record(&mut *file.borrow_mut(), number, status, arguments))
        {
            tracing::error!("cannot write {RECORD_VARIABLE}: {error}");
        }
        Status::check(status)
    }
}

/// A call is its entry, status and number of arguments, each 32 bits. An argument is its kind (0 word, 1 in, 2 out) and
/// the count of bytes that follow, each 32 bits, then 64 bits of value or size, then the bytes without trailing zeros.
fn record(file: &mut impl Write, number: u16, status: u32, arguments: &[Argument]) -> std::io::Result<()> {
    file.write_all([number.into(), status, arguments.len() as u32].map(u32::to_le_bytes).as_flattened())?;
    for argument in arguments {
        let (kind, value, bytes): (u32, u64, &[u8]) = match argument {
            Argument::Word(value) => (0, *value, &[]),
            Argument::In(bytes) => (1, bytes.len() as u64, bytes),
            Argument::Out(bytes) => (2, bytes.len() as u64, bytes),
        };
        let stored = bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
        file.write_all([kind, stored as u32].map(u32::to_le_bytes).as_flattened())?;
        file.write_all(&value.to_le_bytes())?;
        file.write_all(&bytes[..stored])?;
    }
    // The recordings that matter most are of sessions that end badly.
    file.flush()
}
