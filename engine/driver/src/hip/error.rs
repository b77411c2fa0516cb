//! HIP's errors. The user hears of each with its cause, since programs so often ignore them.

use std::cell::Cell;
use std::ffi::c_char;

use crate::connection::notify;

pub type Result<T = (), E = Error> = std::result::Result<T, E>;

pub struct Error {
    code: Code,
    /// `None` for an answer that is no mistake, or one whose cause has been told already.
    cause: Option<String>,
}

macro_rules! codes {
    ($($name:ident = $number:literal $text:literal,)*) => {
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub enum Code {
            $($name = $number,)*
        }

        /// Each with its name and its text, as C strings.
        const CODES: &[(Code, &str, &str)] = &[$((Code::$name, concat!("hipError", stringify!($name), "\0"), concat!($text, "\0")),)*];
    };
}

codes! {
    InvalidValue = 1 "invalid argument",
    OutOfMemory = 2 "out of memory",
    InvalidConfiguration = 9 "invalid configuration argument",
    InvalidPitchValue = 12 "invalid pitch argument",
    InvalidSymbol = 13 "invalid device symbol",
    InvalidMemcpyDirection = 21 "invalid copy direction for memcpy",
    MissingConfiguration = 52 "__global__ function call is not configured",
    InvalidDeviceFunction = 98 "invalid device function",
    NoDevice = 100 "no ROCm-capable device is detected",
    InvalidDevice = 101 "invalid device ordinal",
    InvalidImage = 200 "device kernel image is invalid",
    NoBinaryForGpu = 209 "no kernel image is available for execution on the device",
    FileNotFound = 301 "file not found",
    InvalidHandle = 400 "invalid resource handle",
    NotFound = 500 "named symbol not found",
    NotReady = 600 "device not ready",
    IllegalAddress = 700 "an illegal memory access was encountered",
    LaunchOutOfResources = 701 "too many resources requested for launch",
    Assert = 710 "device-side assert triggered",
    HostMemoryAlreadyRegistered = 712 "part or all of the requested memory range is already mapped",
    HostMemoryNotRegistered = 713 "pointer does not correspond to a registered memory region",
    LaunchFailure = 719 "unspecified launch failure",
    NotSupported = 801 "operation not supported",
    Unknown = 999 "unknown error",
}

impl Code {
    pub fn because(self, cause: impl Into<String>) -> Error {
        Error { code: self, cause: Some(cause.into()) }
    }

    pub fn unless(self, condition: bool, cause: &str) -> Result {
        if condition { Ok(()) } else { Err(self.because(cause)) }
    }

    pub fn named(name: &str) -> Self {
        CODES.iter().find(|(_, own, _)| own.strip_suffix('\0') == Some(name)).map_or(Self::Unknown, |row| row.0)
    }
}

impl From<Code> for Error {
    fn from(code: Code) -> Self {
        Self { code, cause: None }
    }
}

impl Error {
    pub fn report(self, action: &str) -> Code {
        if let Some(cause) = self.cause {
            let topic = format!("{action} failed with {}", describe(self.code as i32).0.trim_end_matches('\0'));
            notify(topic.clone(), format!("{topic}: {cause}"));
        }
        self.code
    }
}

thread_local! {
    /// It has no destructor, so exit handlers can use it too.
    static LAST: Cell<i32> = const { Cell::new(0) };
}

pub fn answer(function: &str, body: impl FnOnce() -> Result) -> i32 {
    let Err(error) = body() else { return 0 };
    let code = error.report(function);
    if code != Code::NotReady {
        LAST.set(code as i32);
    }
    code as i32
}

fn describe(number: i32) -> (&'static str, &'static str) {
    let otherwise = if number == 0 { ("hipSuccess\0", "no error\0") } else { ("hipErrorUnknown\0", "unknown error\0") };
    CODES.iter().find(|row| row.0 as i32 == number).map_or(otherwise, |&(_, name, text)| (name, text))
}

#[unsafe(no_mangle)]
extern "C" fn hipGetErrorName(code: i32) -> *const c_char {
    describe(code).0.as_ptr().cast()
}

#[unsafe(no_mangle)]
extern "C" fn hipGetErrorString(code: i32) -> *const c_char {
    describe(code).1.as_ptr().cast()
}

#[unsafe(no_mangle)]
extern "C" fn hipGetLastError() -> i32 {
    LAST.take()
}

#[unsafe(no_mangle)]
extern "C" fn hipPeekAtLastError() -> i32 {
    LAST.get()
}
