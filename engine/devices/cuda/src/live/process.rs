//! The program's copy of the driver: its globals, and the two functions that attaching and detaching call in it.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use lanescope_target::{Error, Result};
use nix::errno::Errno;
use nix::sys::ptrace;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;

use super::library::Driver;

const CALL_LIMIT: Duration = Duration::from_secs(10);

pub fn is_driver_path(path: &str) -> bool {
    path.rsplit('/').next().is_some_and(|name| name.starts_with("libcuda.so"))
}

fn status_field(pid: u32, label: &str) -> Option<u32> {
    let status = std::fs::read(format!("/proc/{pid}/status")).ok()?;
    String::from_utf8_lossy(&status).lines().find_map(|line| line.strip_prefix(label))?.trim().parse().ok()
}

/// The process that traces this process, if any.
pub fn tracer_of(pid: u32) -> Option<u32> {
    status_field(pid, "TracerPid:").and_then(|thread| status_field(thread, "Tgid:"))
}

struct Mapping {
    start: u64,
    inode: String,
    path: String,
}

/// The first mapping of the driver, or the one at `base`.
fn driver_mapping(process: &str, base: Option<u64>) -> std::io::Result<Option<Mapping>> {
    let maps = std::fs::read(format!("/proc/{process}/maps"))?;
    Ok(String::from_utf8_lossy(&maps).lines().find_map(|line| {
        let path = line.find('/').map(|start| &line[start..]).filter(|path| is_driver_path(path))?;
        let start = u64::from_str_radix(line.split('-').next()?, 16).ok()?;
        base.is_none_or(|base| base == start).then_some(())?;
        Some(Mapping { start, inode: line.split_whitespace().nth(4)?.into(), path: path.into() })
    }))
}

pub struct Process {
    pid: Pid,
    driver: &'static Driver,
    memory: File,
    /// From an address in our copy of the driver to the same in the program's.
    shift: u64,
}

impl Process {
    /// `None` if the program has not loaded the driver.
    pub fn open(pid: u32) -> Result<Option<Self>> {
        let refused = |error: std::io::Error| {
            Error::Failed(format!(
                "cannot reach process {pid}: {error}. Debugging needs the same user and \
                 kernel.yama.ptrace_scope 0, or CAP_SYS_PTRACE"
            ))
        };
        let Some(theirs) = driver_mapping(&pid.to_string(), None).map_err(refused)? else { return Ok(None) };
        let driver = Driver::get()?;
        // The debugger also maps the file to read its symbols.
        let ours =
            driver_mapping("self", Some(driver.base()?)).map_err(refused)?.filter(|ours| ours.inode == theirs.inode);
        let ours = ours.ok_or_else(|| {
            Error::Failed(format!(
                "the program uses the NVIDIA driver {}, and the debugger found another. \
                 Start Lanescope with that folder first in LD_LIBRARY_PATH",
                theirs.path
            ))
        })?;
        let memory = File::options().read(true).write(true).open(format!("/proc/{pid}/mem")).map_err(refused)?;
        Ok(Some(Self { pid: Pid::from_raw(pid as i32), driver, memory, shift: theirs.start.wrapping_sub(ours.start) }))
    }

    fn address(&self, symbol: &str) -> Result<u64> {
        Ok((self.driver.symbol(symbol)? as u64).wrapping_add(self.shift))
    }

    pub fn get(&self, global: &str) -> Result<u32> {
        let mut word = [0; 4];
        let read = self.memory.read_exact_at(&mut word, self.address(global)?);
        read.map(|()| u32::from_le_bytes(word)).map_err(|error| Error::Failed(format!("cannot read {global}: {error}")))
    }

    pub fn set(&self, global: &str, value: u32) -> Result<()> {
        let written = self.memory.write_all_at(&value.to_le_bytes(), self.address(global)?);
        written.map_err(|error| Error::Failed(format!("cannot write {global}: {error}")))
    }

    pub fn id(&self) -> u32 {
        self.pid.as_raw() as u32
    }

    /// Its memory reads only while it lives, even if its id has passed to another process.
    pub fn is_alive(&self) -> bool {
        self.get("cudbgIpcFlag").is_ok()
    }

    pub fn kill(&self) {
        if self.is_alive() {
            kill(self.pid, Signal::SIGKILL).ok();
        }
    }

    /// Calls a function of no arguments on the main thread, while the others run. Nobody may be tracing the program.
    pub fn call(&self, function: &str) -> Result<()> {
        let entry = self.address(function)?;
        let failed = |errno| Error::Failed(format!("cannot call {function} in process {}: {errno}", self.pid));
        ptrace::seize(self.pid, ptrace::Options::empty()).map_err(failed)?;
        let called = self.call_seized(entry);
        ptrace::detach(self.pid, None).ok();
        called.map_err(failed)
    }

    fn call_seized(&self, entry: u64) -> nix::Result<()> {
        const RED_ZONE: u64 = 128;
        self.interrupt()?;
        let saved = ptrace::getregs(self.pid)?;
        let mut vectors = vec![0; 16 << 10];
        let size = self.transfer_vectors(libc::PTRACE_GETREGSET, &mut vectors)?;
        // The function returns to address 0. An `orig_rax` of -1 keeps an interrupted system call from restarting there.
        let stack = (saved.rsp.wrapping_sub(RED_ZONE) & !15).wrapping_sub(8);
        ptrace::write(self.pid, stack as ptrace::AddressType, 0)?;
        ptrace::setregs(
            self.pid,
            libc::user_regs_struct { rip: entry, rsp: stack, rax: 0, orig_rax: u64::MAX, ..saved },
        )?;
        ptrace::cont(self.pid, None)?;
        let returned = self.wait_until(|status| matches!(status, WaitStatus::Stopped(_, Signal::SIGSEGV)));
        if returned == Err(Errno::ETIMEDOUT) {
            self.interrupt()?;
        }
        let reached = ptrace::getregs(self.pid)?.rip;
        ptrace::setregs(self.pid, saved)?;
        self.transfer_vectors(libc::PTRACE_SETREGSET, &mut vectors[..size])?;
        returned.and(if reached == 0 { Ok(()) } else { Err(Errno::EFAULT) })
    }

    fn interrupt(&self) -> nix::Result<()> {
        ptrace::interrupt(self.pid)?;
        self.wait_until(|status| matches!(status, WaitStatus::PtraceEvent(..)))
    }

    /// Signals that come meanwhile are delivered.
    fn wait_until(&self, is_wanted: impl Fn(WaitStatus) -> bool) -> nix::Result<()> {
        let deadline = Instant::now() + CALL_LIMIT;
        while Instant::now() < deadline {
            match waitpid(self.pid, Some(WaitPidFlag::__WALL | WaitPidFlag::WNOHANG))? {
                status if is_wanted(status) => return Ok(()),
                WaitStatus::StillAlive => std::thread::sleep(Duration::from_millis(1)),
                WaitStatus::Stopped(_, signal) => ptrace::cont(self.pid, signal)?,
                WaitStatus::Exited(..) | WaitStatus::Signaled(..) => return Err(Errno::ESRCH),
                _ => ptrace::cont(self.pid, None)?,
            }
        }
        Err(Errno::ETIMEDOUT)
    }

    /// The whole extended state, which nix has no call for. Returns its size.
    fn transfer_vectors(&self, request: libc::c_uint, state: &mut [u8]) -> nix::Result<usize> {
        const EXTENDED_STATE: usize = 0x202;
        let mut vector = libc::iovec { iov_base: state.as_mut_ptr().cast(), iov_len: state.len() };
        // SAFETY: the kernel touches no more of `state` than `vector` says.
        Errno::result(unsafe { libc::ptrace(request, self.pid.as_raw(), EXTENDED_STATE, &raw mut vector) })?;
        Ok(vector.iov_len)
    }
}
