//! The decoded code of a loaded code object.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::OnceLock;

use lanescope_target::{self as target, CallSite, Image, Pc};

use super::checks::{Idioms, Routine};
use super::decode;
use super::instruction::Instruction;
use super::opcodes::{Control, Effect};
use crate::isa::Modules;

/// The code of all its kernels. The last instruction stands for whatever lies outside.
pub struct Text {
    start: u64,
    pub instructions: Vec<Instruction>,
    /// How many vector registers a wave has.
    pub vectors: usize,
    pub is_optimised: bool,
    library: Option<Vec<Routine>>,
    idioms: OnceLock<Idioms>,
    bytes: Box<[u8]>,
    image: Image,
    variables: HashMap<String, (u64, u64)>,
}

impl Text {
    /// `start` is the address of `bytes`. `registers` is the most that a kernel claims, since code that indexes its
    /// registers uses more than it names.
    pub fn new(
        image: Image,
        start: u64,
        bytes: &[u8],
        registers: usize,
        library: Option<Vec<Routine>>,
        variables: HashMap<String, (u64, u64)>,
    ) -> Self {
        let instructions = decode::all(bytes);
        Self {
            start,
            vectors: instructions.iter().map(Instruction::vector_reach).fold(registers, usize::max),
            // Only optimised code is given these hints, and it has them everywhere.
            is_optimised: instructions.iter().any(|instruction| instruction.opcode.name == "s_delay_alu"),
            library,
            idioms: OnceLock::new(),
            instructions,
            bytes: bytes.into(),
            image,
            variables,
        }
    }

    /// `None` if the program's own arithmetic cannot be told from the compiler's and the library's.
    #[inline]
    pub fn idioms(&self) -> Option<&Idioms> {
        let library = self.library.as_ref().filter(|_| !self.is_optimised)?;
        Some(self.idioms.get_or_init(|| Idioms::new(&self.instructions, library)))
    }

    pub fn name(&self) -> &str {
        &self.image.name
    }

    #[inline]
    pub fn pc(&self, op: u32) -> Pc {
        Pc(self.start + self.instructions.get(op as usize).map_or(self.bytes.len() as u64, |found| found.offset.into()))
    }

    pub fn op_at(&self, pc: Pc) -> Option<usize> {
        let offset = u32::try_from(pc.0.checked_sub(self.start)?).ok()?;
        self.instructions.binary_search_by_key(&offset, |instruction| instruction.offset).ok()
    }

    fn within(&self, range: Range<Pc>) -> impl Iterator<Item = (Pc, &Instruction)> {
        let pc = |instruction: &Instruction| Pc(self.start + u64::from(instruction.offset));
        let rest = &self.instructions[self.instructions.partition_point(|instruction| pc(instruction) < range.start)..];
        rest.iter()
            .map(move |instruction| (pc(instruction), instruction))
            .take_while(move |(pc, found)| *pc < range.end && found.size > 0)
    }
}

impl Modules for Text {
    fn images(&self) -> Vec<Image> {
        vec![self.image.clone()]
    }

    fn holds(&self, pc: Pc) -> bool {
        pc.0.wrapping_sub(self.start) < self.bytes.len() as u64
    }

    fn can_stop_at(&self, pc: Pc) -> bool {
        self.op_at(pc).is_some()
    }

    fn disassemble(&self, range: Range<Pc>) -> Vec<target::Instruction> {
        let list = |(pc, instruction): (Pc, &Instruction)| {
            let bytes = self.bytes[instruction.offset as usize..][..instruction.size.into()].to_vec();
            target::Instruction { pc, bytes, text: instruction.text() }
        };
        self.within(range).map(list).collect()
    }

    fn variable(&self, name: &str) -> Option<(u64, u64)> {
        self.variables.get(name).map(|&(offset, size)| (self.image.base + offset, size))
    }

    fn calls(&self, range: Range<Pc>) -> Vec<CallSite> {
        let calls =
            self.within(range).filter(|(_, found)| matches!(found.opcode.effect, Effect::Control(Control::SwapPc)));
        calls.map(|(pc, call)| CallSite { return_to: Pc(pc.0 + u64::from(call.size)), target: None }).collect()
    }
}
