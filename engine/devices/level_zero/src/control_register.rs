//! cr0, through which a thread says why it stopped and is told how to go on.

use crate::launches::little_endian;

/// In the first word. The thread passes the breakpoint bit of its next instruction, and then clears this.
const SUPPRESS_BREAKPOINT: u32 = 1 << 15;

/// In the second word. Set before a resume, this one stops the thread again after one instruction.
const BREAKPOINT: u32 = 1 << 31;
const INTERRUPTS: u32 = 1 << 30 | 1 << 26;
/// Every reason that the driver takes for one. The thread clears none of them itself.
const REASONS: u32 = 0xfce1_0000;

const FAULTS: [(u32, &str, &str); 3] = [
    (
        1 << 16,
        "page fault",
        "An access to memory that is not mapped or not allowed. The location may be inexact: the GPU reports a page \
         fault some instructions after the access, and does not say in which lane",
    ),
    (1 << 28, "illegal opcode", "An illegal instruction"),
    (1 << 29, "software exception", "The kernel raised an exception, as a failed assert or a trap does"),
];

pub struct ControlRegister(pub Vec<u8>);

impl ControlRegister {
    fn word(&self, index: usize) -> u32 {
        little_endian(&self.0[index * 4..][..4]) as u32
    }

    fn set_word(&mut self, index: usize, value: u32) {
        self.0[index * 4..][..4].copy_from_slice(&value.to_le_bytes());
    }

    pub fn ip(&self) -> u32 {
        self.word(2)
    }

    pub fn has_own_reason(&self) -> bool {
        self.word(1) & REASONS & !INTERRUPTS != 0
    }

    /// Whether it has met a breakpoint bit or finished a single step. cr0 cannot tell the two apart. A thread that
    /// still suppresses the breakpoint under it was interrupted before it moved.
    pub fn has_arrived(&self) -> bool {
        self.word(1) & BREAKPOINT != 0 && self.word(0) & SUPPRESS_BREAKPOINT == 0
    }

    /// The name and the description of what the thread did wrong.
    pub fn fault(&self) -> Option<(&'static str, String)> {
        let reasons = self.word(1) & REASONS & !INTERRUPTS & !BREAKPOINT;
        let known =
            FAULTS.iter().find(|(bit, ..)| reasons & bit != 0).map(|(_, name, text)| (*name, (*text).to_owned()));
        known.or_else(|| (reasons != 0).then(|| ("exception", format!("An exception with {reasons:#x} in cr0.1"))))
    }

    pub fn prepare(&mut self, passes_breakpoint: bool, single_steps: bool) {
        if passes_breakpoint {
            self.set_word(0, self.word(0) | SUPPRESS_BREAKPOINT);
        }
        self.set_word(1, self.word(1) & !REASONS | if single_steps { BREAKPOINT } else { 0 });
    }
}
