//! The general registers.

use libc::user_regs_struct;

pub type Field = fn(&mut user_regs_struct) -> &mut u64;

/// In the order in which they are shown.
pub const GENERAL: [(&str, u64, Field); 18] = [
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
    ("rip", 16, |all| &mut all.rip),
    ("eflags", 49, |all| &mut all.eflags),
];

pub const SEGMENTS: [(&str, u64, Field); 8] = [
    ("cs", 51, |all| &mut all.cs),
    ("ss", 52, |all| &mut all.ss),
    ("ds", 53, |all| &mut all.ds),
    ("es", 50, |all| &mut all.es),
    ("fs", 54, |all| &mut all.fs),
    ("gs", 55, |all| &mut all.gs),
    ("fs_base", 58, |all| &mut all.fs_base),
    ("gs_base", 59, |all| &mut all.gs_base),
];

/// The names of the low 4, 2 and 1 bytes of the register `name`.
pub fn narrow_names(name: &str) -> [String; 3] {
    let stem = &name[1..];
    if stem.starts_with(|first: char| first.is_ascii_digit()) {
        ["d", "w", "b"].map(|suffix| format!("{name}{suffix}"))
    } else {
        [format!("e{stem}"), stem.to_owned(), format!("{}l", stem.trim_end_matches('x'))]
    }
}

/// From a core file, which holds them as the kernel's structure.
pub fn from_note(bytes: &[u8]) -> Option<user_regs_struct> {
    let words: &[[u8; 8]; 27] = bytes.as_chunks().0.first_chunk()?;
    #[rustfmt::skip]
    let [
        r15, r14, r13, r12, rbp, rbx, r11, r10, r9, r8, rax, rcx, rdx, rsi, rdi, orig_rax, rip, cs, eflags, rsp, ss,
        fs_base, gs_base, ds, es, fs, gs,
    ] = words.map(u64::from_le_bytes);
    #[rustfmt::skip]
    let registers = user_regs_struct {
        r15, r14, r13, r12, rbp, rbx, r11, r10, r9, r8, rax, rcx, rdx, rsi, rdi, orig_rax, rip, cs, eflags, rsp, ss,
        fs_base, gs_base, ds, es, fs, gs,
    };
    Some(registers)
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
