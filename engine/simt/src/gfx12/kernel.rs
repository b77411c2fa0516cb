//! One kernel of a code object, as the rest of the GPU sees it.

use std::sync::Arc;

use lanescope_link::{Parameter, ParameterKind, Signature};
use lanescope_target::{
    Address, Call, Column, Dim3, Error, Lane, LaneMask, Passing, Pc, Register, RegisterGroup, Space, Unavailable,
};

use super::callee::{ITEM_IDS, Invocation};
use super::checks::Shadow;
use super::instruction::Operand;
use super::metadata::{Metadata, PACKET_SIZE};
use super::object::CodeObjectError;
use super::state::Registers;
use super::text::Text;
use super::value::{LANES, Type};
use super::{access, registers, run};
use crate::checks::Checks;
use crate::columns::{Col, Columns};
use crate::group::Resident;
use crate::isa::{Callee, Kernel, Layout, Whereabouts};
use crate::memory::{LOCAL_SEGMENT, Variable, local_address, word_from};
use crate::paths::Position;
use crate::wave::{Context, Pause, WaveState};

pub const DESCRIPTOR_SIZE: usize = 64;

/// The null pointer of shared and of private memory.
const NULL: u64 = 0xffff_ffff;

#[derive(Clone)]
pub struct Entry {
    text: Arc<Text>,
    op: u32,
    layout: Layout,
    /// Which values a wave starts with in its scalar registers, a bit for each.
    requests: u64,
    flushes: bool,
    stack_size: u64,
    vectors: usize,
    is_one_wave: bool,
    hidden_arguments: Option<u64>,
    /// If it stands for a function that the debugger calls.
    invocation: Option<Arc<Invocation>>,
}

fn layout(stack_size: u64, local_size: u64) -> Layout {
    let stack = Variable { name: "stack".into(), size: stack_size, at: Col::FIRST_FREE.0 };
    let columns = stack.at + stack.size.div_ceil(8) as u32;
    Layout { columns, privates: vec![Some(stack)], locals: vec![None; LOCAL_SEGMENT + 1], local_size }
}

impl Entry {
    /// Registers have doubts while memory has.
    fn heed_checks(&self, registers: &mut Registers, columns: &Columns) {
        if columns.doubts().is_some() != registers.shadow.is_some() {
            let shadow = || Box::new(Shadow::new(registers.vector.len(), self.stack_size as u32));
            registers.shadow = columns.doubts().map(|_| shadow());
        }
    }

    pub fn new(
        text: Arc<Text>,
        metadata: &Metadata,
        address: u64,
        descriptor: &[u8],
    ) -> Result<(Signature, Self), CodeObjectError> {
        let kernel = &metadata.kernel;
        let field = |offset: usize, size: usize| word_from(&descriptor[offset..][..size]);
        let (mode, requests, name) = (field(48, 4) >> 12 & 0xff, field(56, 2), || kernel.name.clone());
        if requests >> 10 & 1 == 0 {
            return Err(CodeObjectError::Wave64(name()));
        }
        let op =
            text.op_at(Pc(address.wrapping_add(field(16, 8)))).ok_or(CodeObjectError::Damaged("a kernel's entry"))?;
        if !matches!(mode, 0xf0 | 0xc0) {
            return Err(CodeObjectError::Mode(name()));
        }
        let parameters = [ParameterKind::Constant, ParameterKind::Local].map(|kind| Parameter::new(kind, None));
        let signature = Signature {
            name: name(),
            parameters: parameters.into(),
            required_group_size: None,
            required_width: Some(LANES as u8),
            width: LANES as u8,
            local_memory: kernel.shared_memory,
            private_memory: kernel.private_memory,
        };
        let layout = layout(kernel.private_memory, kernel.shared_memory);
        let (vectors, stack_size) = (text.vectors.min(kernel.registers as usize), kernel.private_memory);
        let entry = Self {
            text,
            op: op as u32,
            layout,
            requests,
            flushes: mode == 0xc0,
            stack_size,
            vectors,
            is_one_wave: kernel.max_group_size <= LANES as u64,
            hidden_arguments: metadata.hidden_arguments(),
            invocation: None,
        };
        Ok((signature, entry))
    }
}

impl Kernel for Entry {
    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn len(&self) -> usize {
        self.text.instructions.len()
    }

    fn entry(&self) -> Pc {
        self.text.pc(self.op)
    }

    fn pc(&self, op: u32) -> Pc {
        self.text.pc(op)
    }

    fn op_at(&self, pc: Pc) -> Option<usize> {
        self.text.op_at(pc)
    }

    /// The one value that counts is the address of the dispatch packet.
    fn bind(&self, arguments: &[Vec<u8>]) -> Vec<(Col, u64)> {
        arguments.iter().take(1).map(|bytes| (Col::SCRATCH, word_from(bytes))).collect()
    }

    fn new_wave(&self, width: u8) -> WaveState {
        WaveState::new(Columns::new(self.layout.columns, width), vec![LaneMask::below(LANES)])
    }

    fn start(&self, wave: &mut WaveState, first_item: u64, place: &Whereabouts<'_>, arguments: &[(Col, u64)]) {
        (wave.first_item, wave.judged) = (first_item, false);
        let vectors = self.text.vectors.max(self.invocation.as_ref().map_or(0, |_| ITEM_IDS + 1));
        let registers = wave.native.get_or_insert_with(|| Box::new(Registers::new(vectors)));
        let items = (place.size.volume() - first_item).min(LANES as u64);
        registers.restart(self.op, LaneMask::below(items as usize).0 as u32);
        (registers.flushes, registers.is_whole_group) = (self.flushes, self.is_one_wave);
        self.heed_checks(registers, &wave.columns);
        if let (Some(shadow), Some(stack)) = (&mut registers.shadow, wave.columns.doubts_mut()) {
            shadow.restart(stack);
        }

        // In order: a buffer descriptor, the packet, the queue, the arguments, the id, the stack and its size.
        let packet = arguments.first().map_or(0, |&(_, address)| address);
        let offers = [
            (4, 0),
            (2, packet),
            (2, 0),
            (2, packet + PACKET_SIZE as u64),
            (2, place.dispatch.id.0),
            (2, 0),
            (1, self.stack_size),
        ];
        let mut next = Operand(0);
        for (_, (count, value)) in offers.into_iter().enumerate().filter(|(bit, _)| self.requests >> bit & 1 != 0) {
            registers.write(next, Type::B64, value);
            next = next.plus(count);
        }
        let Dim3 { x, y, z } = place.group;
        for (temporary, value) in [(7, y & 0xffff | z << 16), (8, (first_item / LANES as u64) << 25), (9, x)] {
            registers.write(Operand::TTMP.plus(temporary), Type::B32, value);
        }
        let (size, mut item) = (place.size, place.size.point(first_item));
        for packed in &mut registers.vector[0] {
            *packed = (item.x | item.y << 10 | item.z << 20) as u32;
            item = match (item.x + 1 < size.x, item.y + 1 < size.y) {
                (true, _) => Dim3 { x: item.x + 1, ..item },
                (false, true) => Dim3::new(0, item.y + 1, item.z),
                (false, false) => Dim3::new(0, 0, item.z + 1),
            };
        }
        if let Some(invocation) = &self.invocation {
            invocation.start(registers, &mut wave.columns, packet, place);
        }
        registers.publish(&mut wave.paths, false);
    }

    fn run(&self, wave: &mut WaveState, context: &mut Context<'_>, traps: &[bool]) -> Pause {
        let Some(mut registers) = wave.native.take() else { return Pause::Blocked };
        self.heed_checks(&mut registers, &wave.columns);
        registers.library_call.take_if(|_| !context.checks_nan());
        let pause = if context.bus.observer.checks == Checks::default() {
            run::run::<false>(&self.text, &mut registers, wave, context, traps)
        } else {
            run::run::<true>(&self.text, &mut registers, wave, context, traps)
        };
        if let Some(invocation) = self.invocation.as_ref().filter(|_| registers.live == 0) {
            invocation.finish(&registers, &mut wave.columns);
        }
        wave.native = Some(registers);
        pause
    }

    fn open_barrier(&self, _: u32, waves: &mut [Resident], _: Dim3) {
        for Resident { state, .. } in waves {
            if let Some(registers) = state.native.as_mut().filter(|registers| registers.live != 0) {
                (registers.op, state.judged) = (registers.op + 1, false);
                registers.publish(&mut state.paths, false);
            }
        }
    }

    fn read_register(&self, wave: &WaveState, lanes: LaneMask, register: Register) -> Column {
        let read = |state| registers::read(&self.text, state, lanes, register);
        wave.native.as_deref().map_or_else(|| Column::unavailable(lanes, Unavailable::Exited), read)
    }

    fn write_register(
        &self,
        wave: &mut WaveState,
        lane: Lane,
        register: Register,
        offset: usize,
        bytes: &[u8],
    ) -> Result<(), Unavailable> {
        registers::write(wave.native.as_mut().ok_or(Unavailable::Exited)?, lane, register, offset, bytes)
    }

    fn registers(&self, _: Pc) -> Vec<RegisterGroup> {
        registers::list(self.vectors)
    }

    /// Shared memory that was sized at the launch is a variable of its own, so that a pointer to it shows just that.
    fn flatten(&self, Address { space, offset }: Address) -> u64 {
        let flat = match space {
            Space::Shared if offset < NULL => access::shared(offset as u32),
            Space::Private if offset < NULL => access::private(offset as u32),
            _ => access::generic(offset),
        };
        let dynamic = flat.checked_sub(access::shared(0) + self.layout.local_size).filter(|&offset| offset < NULL / 4);
        dynamic.map_or(flat, |offset| local_address(LOCAL_SEGMENT + 1) + offset)
    }

    /// A function's frame starts where its caller left the stack pointer.
    fn depth_of(&self, wave: &WaveState, address: u64, position: Position<'_>) -> Option<usize> {
        let frames = wave.native.as_ref()?.frames.iter().take(position.calls.len());
        Some(frames.take_while(|frame| access::private(frame.stack_pointer) <= address).count())
    }

    fn callee(&self, call: &Call, arguments: &[(Col, u64)]) -> Result<Callee, Error> {
        let refusal = |why: &str| Error::Failed(why.to_owned());
        let op =
            self.text.op_at(call.function).ok_or_else(|| refusal("that function is not in this kernel's program"))?;
        if self.text.is_optimised {
            return Err(refusal(
                "the optimiser may have changed this function's parameters; build with -O0 to call it",
            ));
        }
        let invocation = Invocation::new(call, self.stack_size, self.hidden_arguments)?;
        let result_size = if let Passing::Gpu { size, .. } = call.result { size } else { 0 };
        let (result, stack_size) = (invocation.result(result_size), invocation.stack_size());
        let (layout, invocation) = (layout(stack_size, self.layout.local_size), Some(Arc::new(invocation)));
        let code = Arc::new(Self { op: op as u32, layout, stack_size, invocation, ..self.clone() });
        Ok(Callee { code, arguments: arguments.to_vec(), result, result_size })
    }

    fn why_nans_are_hidden(&self) -> Option<String> {
        let why = "optimised or stripped code does not tell the program's own from those that are made on the way";
        let advice = || format!("{} is not checked for NaNs: {why}. Build it with -g -O0.", self.text.name());
        self.text.idioms().is_none().then(advice)
    }

    fn shared_start(&self) -> Address {
        Address { space: Space::Shared, offset: 0 }
    }

    fn barrier_counts_waves(&self) -> bool {
        true
    }

    fn error_name(&self, description: &str) -> &'static str {
        if description.starts_with(run::ASSERTION) {
            "hipErrorAssert"
        } else if description.contains(" at 0x") {
            "hipErrorIllegalAddress"
        } else {
            "hipErrorLaunchFailure"
        }
    }
}
