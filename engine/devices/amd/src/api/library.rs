//! Finding and loading the library. A process has one, and it takes one caller at a time.

use std::ffi::CStr;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock, PoisonError};

use lanescope_target::{Error, Unavailable, patience};

use super::client::{CALLBACKS, WARNINGS};
use super::ffi::{Functions, LOG_WARNINGS, Status};

const NAME: &str = "librocm-dbgapi.so.0";
/// Its name stays the same while signatures change, so only the minor versions whose changes are known will do.
const MINOR_VERSIONS: std::ops::RangeInclusive<u32> = 77..=84;

pub struct Library {
    functions: Mutex<Functions>,
    _loaded: libloading::Library,
}

static LIBRARY: OnceLock<Result<Library, Error>> = OnceLock::new();

impl Library {
    pub fn get() -> Result<&'static Self, Error> {
        LIBRARY.get_or_init(Self::load).as_ref().map_err(Error::clone)
    }

    fn load() -> Result<Self, Error> {
        let rocm = std::env::var_os("ROCM_PATH").map_or_else(|| PathBuf::from("/opt/rocm"), PathBuf::from);
        // SAFETY: AMD's library does nothing at loading that depends on its caller.
        let open = |path: &Path| unsafe { libloading::Library::new(path) };
        let loaded = open(Path::new(NAME)).or_else(|error| open(&rocm.join("lib").join(NAME)).map_err(|_| error));
        let loaded = loaded.map_err(|error| {
            Error::Unsupported(format!(
                "{error}. Install ROCm's `rocm-dbgapi`, and set ROCM_PATH if it is not in /opt/rocm"
            ))
        })?;
        let unfit = |error| Error::Failed(format!("{NAME} is not AMD's debugger library: {error}"));
        let (mut major, mut minor, mut patch) = (0, 0, 0);
        // SAFETY: every version has this function with this signature.
        unsafe {
            let version = loaded.get::<unsafe extern "C" fn(*mut u32, *mut u32, *mut u32)>(b"amd_dbgapi_get_version");
            version.map_err(unfit)?(&mut major, &mut minor, &mut patch);
        }
        if major != 0 || !MINOR_VERSIONS.contains(&minor) {
            let (first, last) = (MINOR_VERSIONS.start(), MINOR_VERSIONS.end());
            return Err(Error::Failed(format!(
                "{NAME} has version {major}.{minor}.{patch}, and Lanescope knows 0.{first} (ROCm 6.3) to 0.{last}"
            )));
        }
        // SAFETY: the version is checked, and the library is kept beside its functions.
        let functions = unsafe { Functions::of(&loaded) }.map_err(unfit)?;
        Ok(Self { functions: Mutex::new(functions), _loaded: loaded })
    }

    /// Before the first attachment, and after a fatal error, which ends all that there were.
    pub fn initialize(&self) -> Result<(), Status> {
        // SAFETY: the callbacks are static. Finalizing a library that is not initialized only fails.
        self.call(|all| unsafe {
            (all.finalize)();
            (all.set_log_level)(LOG_WARNINGS);
            (all.initialize)(&CALLBACKS)
        })
    }

    pub fn call(&self, call: impl FnOnce(&Functions) -> Status) -> Result<(), Status> {
        let _awaiting = patience::awaiting("AMD's driver");
        match call(&self.functions.lock().unwrap_or_else(PoisonError::into_inner)) {
            Status::SUCCESS => Ok(()),
            failure => Err(failure),
        }
    }
}

pub fn take_warnings() -> Vec<String> {
    WARNINGS.take()
}

impl From<Status> for Unavailable {
    fn from(status: Status) -> Self {
        Self::other(Error::from(status))
    }
}

impl From<Status> for Error {
    fn from(status: Status) -> Self {
        if status == Status::INVALID_WAVE {
            return Self::NoSuchWave;
        }
        let mut text = std::ptr::null();
        // SAFETY: on success it is a static string.
        let meaning = unsafe {
            let named = Library::get()
                .is_ok_and(|library| library.call(|all| (all.get_status_string)(status, &mut text)).is_ok());
            if named { CStr::from_ptr(text).to_string_lossy() } else { "an unknown status".into() }
        };
        let causes: String = take_warnings().iter().map(|warning| format!("; {warning}")).collect();
        Self::Failed(format!("amd-dbgapi says: {meaning} ({}){causes}", status.0))
    }
}
