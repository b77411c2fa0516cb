//! What happens to each signal, and how it is described.

use std::collections::HashMap;

use lanescope_target::Signal;
use libc::{SIGALRM, SIGCHLD, SIGCONT, SIGINT, SIGIO, SIGPROF, SIGTRAP, SIGURG, SIGVTALRM, SIGWINCH};
use nix::unistd::Pid;

use crate::LaunchError;
use crate::os::ptrace::SignalInfo;

/// The C library keeps 32 and 33 for cancelling threads and changing their ids.
const LIBRARY_SIGNALS: [i32; 2] = [32, 33];
const FIRST_REAL_TIME: i32 = 34;
const LAST_REAL_TIME: i32 = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SignalAction {
    /// Stop, and deliver it at the resume.
    Stop,
    /// Deliver it with no stop.
    Pass,
    /// Neither stop nor deliver it.
    Ignore,
}

#[derive(Default)]
pub struct Policy {
    chosen: HashMap<i32, SignalAction>,
    never_stops: bool,
}

impl Policy {
    pub fn new(chosen: &[(String, SignalAction)], may_stop: bool) -> Result<Self, LaunchError> {
        let resolve = |(name, action): &(String, SignalAction)| {
            number(name).map(|number| (number, *action)).ok_or_else(|| LaunchError::UnknownSignal(name.clone()))
        };
        Ok(Self { chosen: chosen.iter().map(resolve).collect::<Result<_, _>>()?, never_stops: !may_stop })
    }

    /// By default, signals that are part of a program's ordinary life pass.
    pub fn action(&self, number: i32) -> SignalAction {
        let is_routine =
            matches!(number, SIGALRM | SIGCHLD | SIGCONT | SIGIO | SIGPROF | SIGURG | SIGVTALRM | SIGWINCH)
                || LIBRARY_SIGNALS.contains(&number);
        match self.chosen.get(&number) {
            None if is_routine => SignalAction::Pass,
            None | Some(SignalAction::Stop) if self.never_stops => SignalAction::Pass,
            None => SignalAction::Stop,
            Some(action) => *action,
        }
    }
}

/// In any case, with or without SIG, or by number. SIGKILL never reaches a debugger.
fn number(text: &str) -> Option<i32> {
    let text = text.trim().to_ascii_uppercase();
    let bare = text.strip_prefix("SIG").unwrap_or(&text);
    let is_named = |number: &i32| name(*number)[3..] == *bare || number.to_string() == bare;
    (1..=LAST_REAL_TIME).filter(|number| *number != libc::SIGKILL).find(is_named)
}

/// Ctrl-C and a trap compiled into the program ask for a stop, and for nothing more.
pub fn is_for_the_debugger(number: i32) -> bool {
    matches!(number, SIGINT | SIGTRAP)
}

/// Whether the processor raises this signal for an instruction, which then has not run.
pub fn is_fault(number: i32) -> bool {
    matches!(number, libc::SIGSEGV | libc::SIGBUS | libc::SIGFPE | libc::SIGILL)
}

pub fn name(number: i32) -> String {
    match nix::sys::signal::Signal::try_from(number) {
        Ok(signal) => signal.as_str().to_owned(),
        Err(_) if number == FIRST_REAL_TIME => "SIGRTMIN".to_owned(),
        Err(_) => format!("SIGRTMIN{:+}", number - FIRST_REAL_TIME),
    }
}

pub fn describe(info: &SignalInfo, program: Pid, stack_pointer: u64) -> Signal {
    let mut description = title(info.number).to_owned();
    if let Some(detail) = detail(info, program, stack_pointer) {
        description = format!("{description}: {detail}");
    }
    Signal { name: name(info.number), description }
}

fn title(number: i32) -> &'static str {
    match number {
        libc::SIGABRT => "Aborted",
        libc::SIGBUS => "Bus error",
        libc::SIGFPE => "Arithmetic exception",
        libc::SIGHUP => "Hangup",
        libc::SIGILL => "Illegal instruction",
        libc::SIGINT => "Interrupt",
        libc::SIGPIPE => "Broken pipe",
        libc::SIGQUIT => "Quit",
        libc::SIGSEGV => "Segmentation fault",
        libc::SIGSTOP | libc::SIGTSTP => "Suspended",
        libc::SIGSYS => "Forbidden system call",
        libc::SIGTERM => "Terminated",
        libc::SIGTRAP => "Trap",
        libc::SIGTTIN | libc::SIGTTOU => "Terminal used from the background",
        libc::SIGUSR1 | libc::SIGUSR2 => "User-defined signal",
        libc::SIGXCPU => "CPU time limit exceeded",
        libc::SIGXFSZ => "File size limit exceeded",
        FIRST_REAL_TIME.. => "Real-time signal",
        _ => "Signal",
    }
}

/// The codes are the `si_code` values of sigaction(2).
fn detail(info: &SignalInfo, program: Pid, stack_pointer: u64) -> Option<String> {
    let SignalInfo { number, code, address, sender } = *info;
    Some(match (number, code) {
        (libc::SIGPIPE, _) if sender == program => "nothing reads what the program writes".to_owned(),
        (_, libc::SI_USER | libc::SI_TKILL | libc::SI_QUEUE) if sender == program => "raised by the program".to_owned(),
        (_, libc::SI_USER | libc::SI_TKILL | libc::SI_QUEUE) => format!("sent by process {sender}"),
        (libc::SIGSEGV, 1 | 2) if address.abs_diff(stack_pointer) < 4096 => {
            format!("no stack at {address:#x}, probably a stack overflow")
        }
        (libc::SIGSEGV, 1) => format!("no mapping at {address:#x}"),
        (libc::SIGSEGV, 2) => format!("the memory at {address:#x} does not permit this access"),
        (libc::SIGSEGV, libc::SI_KERNEL) => {
            "an address outside the address space, a misaligned vector access or a privileged instruction".to_owned()
        }
        (libc::SIGBUS, 1) => "misaligned access".to_owned(),
        (libc::SIGBUS, 2) => format!("{address:#x} lies past the end of a mapped file"),
        (libc::SIGFPE, 1) => "integer division by zero, or a quotient too large".to_owned(),
        (libc::SIGFPE, 3) => "floating-point division by zero".to_owned(),
        (libc::SIGFPE, 4) => "floating-point overflow".to_owned(),
        (libc::SIGFPE, 5) => "floating-point underflow".to_owned(),
        (libc::SIGFPE, 6) => "inexact floating-point result".to_owned(),
        (libc::SIGFPE, 7) => "invalid floating-point operation".to_owned(),
        (libc::SIGILL, 1..) => "a compiler's trap, or an instruction that this processor lacks".to_owned(),
        (libc::SIGTRAP, libc::SI_KERNEL) => "a breakpoint instruction in the program".to_owned(),
        _ => return None,
    })
}
