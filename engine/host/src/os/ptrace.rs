//! ptrace and wait. Signals are plain numbers, because nix cannot name the real-time ones.
//!
//! Any request can fail with ESRCH: SIGKILL takes a thread out of its stop at any moment. Its exit is then reported.

use std::mem::MaybeUninit;

use libc::{c_int, c_uint, user_regs_struct};
use nix::errno::Errno;
use nix::sys::ptrace::{self, Options};
use nix::unistd::Pid;

const NT_X86_XSTATE: u32 = 0x202;
pub const NT_X86_SHSTK: u32 = 0x204;
/// Holds every component that Linux knows, AMX's tiles included.
const MAX_EXTENDED_AREA: usize = 16 << 10;

/// The x87 and SSE registers, as FXSAVE lays them out.
pub type FloatArea = [u8; 512];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Exited(i32),
    Killed(i32),
    /// About to receive this signal.
    Signal(i32),
    /// One of `PTRACE_EVENT_*`.
    Event(i32),
    Syscall,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Motion {
    Run,
    Step,
    /// Until it enters or leaves a system call.
    ToSyscall,
}

#[derive(Clone, Copy, Debug)]
pub struct SignalInfo {
    pub number: i32,
    pub code: i32,
    /// Meaningful for faults.
    pub address: u64,
    /// Meaningful for signals that a process sent.
    pub sender: Pid,
}

impl SignalInfo {
    /// Stands for a cause that is not known.
    pub const NO_CODE: i32 = i32::MIN;
}

/// The signal that a stopped thread is about to receive, and those that it blocks.
pub struct Delivery {
    info: Option<libc::siginfo_t>,
    mask: u64,
}

impl Delivery {
    pub fn of(tid: Pid) -> nix::Result<Self> {
        let mut mask = 0_u64;
        // SAFETY: the kernel writes as many bytes as it is told `mask` has.
        Errno::result(unsafe { libc::ptrace(libc::PTRACE_GETSIGMASK, tid.as_raw(), 8_usize, &raw mut mask) })?;
        Ok(Self { info: ptrace::getsiginfo(tid).ok(), mask })
    }

    pub fn restore_signal(&self, tid: Pid) {
        if let Some(info) = &self.info {
            let _ = ptrace::setsiginfo(tid, info);
        }
    }

    pub fn restore_mask(&self, tid: Pid) {
        // SAFETY: the kernel reads as many bytes as it is told `mask` has.
        unsafe { libc::ptrace(libc::PTRACE_SETSIGMASK, tid.as_raw(), 8_usize, &raw const self.mask) };
    }
}

pub fn seize(tid: Pid, dies_with_us: bool) -> nix::Result<()> {
    let mut options = Options::PTRACE_O_TRACECLONE
        | Options::PTRACE_O_TRACEFORK
        | Options::PTRACE_O_TRACEVFORK
        | Options::PTRACE_O_TRACEVFORKDONE
        | Options::PTRACE_O_TRACEEXEC
        | Options::PTRACE_O_TRACEEXIT
        | Options::PTRACE_O_TRACESYSGOOD;
    options.set(Options::PTRACE_O_EXITKILL, dies_with_us);
    ptrace::seize(tid, options)
}

/// `signal` is delivered unless it is 0.
pub fn resume(tid: Pid, motion: Motion, signal: i32) {
    let request = match motion {
        Motion::Run => libc::PTRACE_CONT,
        Motion::Step => libc::PTRACE_SINGLESTEP,
        Motion::ToSyscall => libc::PTRACE_SYSCALL,
    };
    command(request, tid, signal);
}

pub fn detach(tid: Pid, signal: i32) {
    command(libc::PTRACE_DETACH, tid, signal);
}

pub fn interrupt(tid: Pid) {
    command(libc::PTRACE_INTERRUPT, tid, 0);
}

fn command(request: c_uint, tid: Pid, signal: i32) {
    // SAFETY: these requests take no pointers.
    if unsafe { libc::ptrace(request, tid.as_raw(), 0_usize, signal as usize) } < 0 {
        tracing::debug!("ptrace request {request:#x} on thread {tid}: {}", Errno::last());
    }
}

/// The new thread of a clone or fork event, or the former id of a thread that ran exec.
pub fn event_thread(tid: Pid) -> nix::Result<Pid> {
    ptrace::getevent(tid).map(|message| Pid::from_raw(message as i32))
}

pub fn registers(tid: Pid) -> nix::Result<user_regs_struct> {
    ptrace::getregs(tid)
}

pub fn set_registers(tid: Pid, registers: user_regs_struct) -> nix::Result<()> {
    ptrace::setregs(tid, registers)
}

pub fn float_area(tid: Pid) -> nix::Result<FloatArea> {
    let mut area = [0; 512];
    // SAFETY: the kernel writes one `user_fpregs_struct`, which has 512 bytes.
    Errno::result(unsafe { libc::ptrace(libc::PTRACE_GETFPREGS, tid.as_raw(), 0_usize, area.as_mut_ptr()) })?;
    Ok(area)
}

pub fn set_float_area(tid: Pid, area: &FloatArea) -> nix::Result<()> {
    // SAFETY: the kernel reads one `user_fpregs_struct`, which has 512 bytes.
    Errno::result(unsafe { libc::ptrace(libc::PTRACE_SETFPREGS, tid.as_raw(), 0_usize, area.as_ptr()) }).map(drop)
}

/// Returns how many bytes the set has.
fn transfer_set(request: c_uint, tid: Pid, set: u32, bytes: &mut [u8]) -> nix::Result<usize> {
    let mut vector = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() };
    // SAFETY: the kernel stays within the bytes that `vector` describes.
    Errno::result(unsafe { libc::ptrace(request, tid.as_raw(), set as usize, &raw mut vector) })?;
    Ok(vector.iov_len)
}

/// The XSAVE area, or just its [`FloatArea`] on a processor that has no more.
pub fn extended_area(tid: Pid) -> nix::Result<Vec<u8>> {
    let mut area = vec![0; MAX_EXTENDED_AREA];
    match transfer_set(libc::PTRACE_GETREGSET, tid, NT_X86_XSTATE, &mut area) {
        Ok(size) => Ok(area[..size].to_vec()),
        Err(_) => float_area(tid).map(Vec::from),
    }
}

pub fn set_extended_area(tid: Pid, area: &[u8]) -> nix::Result<()> {
    match area.try_into() {
        Ok(floats) => set_float_area(tid, floats),
        Err(_) => transfer_set(libc::PTRACE_SETREGSET, tid, NT_X86_XSTATE, &mut area.to_vec()).map(drop),
    }
}

pub fn shadow_stack_pointer(tid: Pid) -> Option<u64> {
    let mut pointer = [0; 8];
    transfer_set(libc::PTRACE_GETREGSET, tid, NT_X86_SHSTK, &mut pointer).ok().map(|_| u64::from_le_bytes(pointer))
}

pub fn set_shadow_stack_pointer(tid: Pid, pointer: u64) -> nix::Result<()> {
    transfer_set(libc::PTRACE_SETREGSET, tid, NT_X86_SHSTK, &mut pointer.to_le_bytes()).map(drop)
}

fn debug_register_offset(index: usize) -> ptrace::AddressType {
    std::ptr::without_provenance_mut(std::mem::offset_of!(libc::user, u_debugreg) + 8 * index)
}

pub fn debug_register(tid: Pid, index: usize) -> nix::Result<u64> {
    ptrace::read_user(tid, debug_register_offset(index)).map(|value| value as u64)
}

pub fn set_debug_register(tid: Pid, index: usize, value: u64) -> nix::Result<()> {
    ptrace::write_user(tid, debug_register_offset(index), value as i64)
}

pub fn signal_info(tid: Pid) -> nix::Result<SignalInfo> {
    let info = ptrace::getsiginfo(tid)?;
    // SAFETY: the kernel filled the whole union, and both fields are plain numbers.
    let (address, sender) = unsafe { (info.si_addr() as u64, Pid::from_raw(info.si_pid())) };
    Ok(SignalInfo { number: info.si_signo, code: info.si_code, address, sender })
}

/// Whether the thread has run into a trap or finished a step, and has yet to report it.
pub fn has_queued_trap(tid: Pid) -> bool {
    (0..)
        .map_while(|position| {
            let query = libc::ptrace_peeksiginfo_args { off: position, flags: 0, nr: 1 };
            let mut info = MaybeUninit::<libc::siginfo_t>::uninit();
            // SAFETY: there is room for the one entry asked for, and it is read only if the kernel wrote it.
            unsafe {
                let count = libc::ptrace(libc::PTRACE_PEEKSIGINFO, tid.as_raw(), &raw const query, info.as_mut_ptr());
                (count == 1).then(|| info.assume_init())
            }
        })
        .any(|info| info.si_signo == libc::SIGTRAP && info.si_code > 0)
}

/// Tracees count as every kind of child (Linux 4.7), so asking for clone children alone leaves out exactly the
/// ordinary children that others in this process wait for.
const OWN_TRACEES: c_int = libc::__WCLONE | libc::__WNOTHREAD;

/// The next change in any tracee of this thread. `None` if there is no tracee.
pub fn wait_any() -> Option<(Pid, Status)> {
    wait(-1, OWN_TRACEES)
}

pub fn poll_any() -> Option<(Pid, Status)> {
    wait(-1, OWN_TRACEES | libc::WNOHANG)
}

/// Only for a process of one thread: a leader's exit is not reported before its other threads are reaped.
pub fn wait_for(pid: Pid) -> Option<Status> {
    wait(pid.as_raw(), libc::__WALL).map(|(_, status)| status)
}

fn wait(which: i32, flags: c_int) -> Option<(Pid, Status)> {
    let mut raw = 0;
    let tid = loop {
        // SAFETY: `raw` is a valid place for the status.
        match Errno::result(unsafe { libc::waitpid(which, &raw mut raw, flags) }) {
            Err(Errno::EINTR) => {}
            Ok(0) | Err(_) => return None,
            Ok(tid) => break Pid::from_raw(tid),
        }
    };
    let status = if libc::WIFEXITED(raw) {
        Status::Exited(libc::WEXITSTATUS(raw))
    } else if libc::WIFSIGNALED(raw) {
        Status::Killed(libc::WTERMSIG(raw))
    } else if raw >> 16 != 0 {
        Status::Event(raw >> 16)
    } else if libc::WSTOPSIG(raw) == libc::SIGTRAP | 0x80 {
        Status::Syscall
    } else {
        Status::Signal(libc::WSTOPSIG(raw))
    };
    Some((tid, status))
}
