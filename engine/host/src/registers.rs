//! The registers of x86-64, by the DWARF numbers of the System V ABI.

use std::ops::Range;

use lanescope_target::{Register, RegisterGroup, RegisterInfo, RegisterKind};
use libc::user_regs_struct;

pub const RIP: Register = Register(16);

type Field = fn(&mut user_regs_struct) -> &mut u64;

/// In the order in which they are shown.
const GENERAL: [(&str, u64, Field); 18] = [
    ("rax", 0, |all| &mut all.rax),
    ("rbx", 3, |all| &mut all.rbx),
    ("rcx", 2, |all| &mut all.rcx),
    ("rdx", 1, |all| &mut all.rdx),
    ("rsi", 4, |all| &mut all.rsi),
    ("rdi", 5, |all| &mut all.rdi),
    ("rbp", 6, |all| &mut all.rbp),
    ("rsp", 7, |all| &mut all.rsp),
    ("r8", 8, |all| &mut all.r8),
    ("r9", 9, |all| &mut all.r9),
    ("r10", 10, |all| &mut all.r10),
    ("r11", 11, |all| &mut all.r11),
    ("r12", 12, |all| &mut all.r12),
    ("r13", 13, |all| &mut all.r13),
    ("r14", 14, |all| &mut all.r14),
    ("r15", 15, |all| &mut all.r15),
    ("rip", RIP.0, |all| &mut all.rip),
    ("eflags", 49, |all| &mut all.eflags),
];

const SEGMENTS: [(&str, u64, Field); 8] = [
    ("cs", 51, |all| &mut all.cs),
    ("ss", 52, |all| &mut all.ss),
    ("ds", 53, |all| &mut all.ds),
    ("es", 50, |all| &mut all.es),
    ("fs", 54, |all| &mut all.fs),
    ("gs", 55, |all| &mut all.gs),
    ("fs_base", 58, |all| &mut all.fs_base),
    ("gs_base", 59, |all| &mut all.gs_base),
];

const XMM0: u64 = 17;
const ST0: u64 = 33;
const MM0: u64 = 41;
const MXCSR: u64 = 64;
const FCW: u64 = 65;
const FSW: u64 = 66;

pub enum Location {
    General(Field),
    /// Bytes of the [`FloatArea`](crate::os::ptrace::FloatArea).
    Float(Range<usize>),
}

pub fn locate(Register(number): Register) -> Option<Location> {
    let (start, size) = match number {
        XMM0..ST0 => (160 + 16 * (number - XMM0), 16),
        ST0..MM0 => (32 + 16 * (number - ST0), 10),
        MM0..=48 => (32 + 16 * (number - MM0), 8),
        MXCSR => (24, 4),
        FCW => (0, 2),
        FSW => (2, 2),
        _ => return GENERAL.iter().chain(&SEGMENTS).find(|row| row.1 == number).map(|row| Location::General(row.2)),
    };
    Some(Location::Float(start as usize..start as usize + size))
}

pub fn groups() -> Vec<RegisterGroup> {
    let info = |name: &str, number, size, kind, element_size| RegisterInfo {
        register: Register(number),
        name: name.to_owned(),
        size,
        kind,
        element_size,
        per_lane: false,
    };
    let bits = |name: &str, number, size| info(name, number, size, RegisterKind::Bits, size);
    let words = |rows: &[(&str, u64, Field)]| rows.iter().map(|row| bits(row.0, row.1, 8)).collect();
    let sse = (0..16).map(|index| info(&format!("xmm{index}"), XMM0 + index, 16, RegisterKind::Float, 4));
    let x87 = (0..8).map(|index| info(&format!("st{index}"), ST0 + index, 10, RegisterKind::Float, 10));
    let groups = [
        ("General", words(&GENERAL)),
        ("Segments", words(&SEGMENTS)),
        ("SSE", sse.chain([bits("mxcsr", MXCSR, 4)]).collect()),
        ("x87", x87.chain([bits("fcw", FCW, 2), bits("fsw", FSW, 2)]).collect()),
    ];
    groups.into_iter().map(|(name, registers)| RegisterGroup { name: name.to_owned(), registers }).collect()
}

/// The registers with which a thread will come back to its system call, if a stop interrupted the call and the kernel
/// is about to rewind it.
pub fn restarted(registers: &user_regs_struct) -> Option<user_regs_struct> {
    // The kernel's private ERESTART codes. The last one goes on through a call of its own.
    let rax = match registers.rax as i64 {
        _ if (registers.orig_rax as i64) < 0 => return None,
        -514..=-512 => registers.orig_rax,
        -516 => libc::SYS_restart_syscall as u64,
        _ => return None,
    };
    Some(user_regs_struct { rax, rip: registers.rip.wrapping_sub(2), ..*registers })
}

/// What a signal handler leaves as it was. It tells a return to an instruction from a new arrival there.
pub fn fingerprint(mut registers: user_regs_struct) -> [u64; 17] {
    std::array::from_fn(|index| *GENERAL[index].2(&mut registers))
}
