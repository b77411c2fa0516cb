//! The driver's result codes, in words.

use std::fmt;

use lanescope_target::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status(pub u32);

impl Status {
    pub const ALREADY_SUSPENDED: Self = Self(0x0f);
    pub const ALREADY_RUNNING: Self = Self(0x10);
    pub const NO_EVENT: Self = Self(0x16);
    pub const SOME_DEVICES_DRIVE_A_DISPLAY: Self = Self(0x17);
    pub const CANNOT_ATTACH: Self = Self(0x28);
    pub const CANNOT_RESUME_WARPS: Self = Self(0x29);

    pub fn check(code: u32) -> Result<(), Self> {
        if code == 0 { Ok(()) } else { Err(Self(code)) }
    }

    /// Whether the driver refused the address itself, and did not fail for some other reason.
    pub fn is_bad_address(self) -> bool {
        matches!(self.0, 0x07..=0x09 | 0x12 | 0x1e)
    }

    /// `action` completes "cannot".
    pub fn error(self, action: &str) -> Error {
        Error::Failed(format!("the NVIDIA driver cannot {action}: {self}"))
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = match self.0 {
            _ if self.is_bad_address() => "the address is not valid",
            0x04 => "it refused the arguments",
            0x05 | 0x1c => "it has lost touch with the program",
            0x0a => "an internal error",
            0x0c..=0x0e => "the thread is gone",
            0x10 => "the GPU is running",
            0x13 | 0x20 => "its parts differ in version. Reinstall it, or reboot after an update",
            0x14 => {
                "its debugger did not start. Check that libcudadebugger.so.1 is installed beside libcuda.so.1, \
                     and that no other debugger or profiler holds the GPU"
            }
            0x17 | 0x18 => "the GPU drives a display. Choose another with CUDA_VISIBLE_DEVICES",
            0x25 | 0x26 => {
                "the system refused it a resource. Check the limits on processes and files, and that TMPDIR is writable"
            }
            0x27 => "there is no GPU. Check nvidia-smi and CUDA_VISIBLE_DEVICES",
            0x28 => "the program is busy in the driver, or runs under MPS. Try again, or launch it under the debugger",
            0x2e => "this GPU or driver does not support that",
            _ => "an unexpected answer",
        };
        write!(f, "{words} (error {})", self.0)
    }
}
