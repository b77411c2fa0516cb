//! Raw memory and machine code.

use std::sync::Arc;

use lanescope_target::{Address, Inspect, Instruction, Pc, Space};

use super::Inspector;
use crate::code::{call_site, module_at, plt_target};
use crate::{Error, Focus, FrameRef, Result, Side, SourcePoint, Thread};

/// How far the padding between two functions may go.
const MAX_PADDING: u64 = 256;
const LISTING_CHUNK: u64 = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryRef {
    /// The GPU lane through which the address is meant. With none, it is the host's, or in device code.
    pub through: Option<Focus>,
    pub address: Address,
}

pub struct ListedInstruction {
    pub instruction: Instruction,
    /// The function that starts here.
    pub symbol: Option<Arc<str>>,
    pub point: Option<SourcePoint>,
}

impl Inspector<'_> {
    pub(crate) fn resolve(&self, memory: MemoryRef) -> Result<(Focus, Address)> {
        if let Some(focus) = memory.through {
            return self.wave(focus.thread).map(|_| (focus, memory.address));
        }
        let side = self.debuggee.side_of(Pc(memory.address.offset));
        let wave = self.waves(side)?.first().ok_or(Error::NoSuchThread)?;
        let space = if side == Side::Gpu { Space::Code } else { Space::Generic };
        Ok((self.focus(Thread { side, wave: wave.id })?, Address { space, ..memory.address }))
    }

    /// As many of the bytes as can be read, from the first on.
    pub fn read_memory(&self, memory: MemoryRef, size: usize) -> Result<Vec<u8>> {
        let (focus, address) = self.resolve(memory)?;
        let state = self.debuggee.state(focus.thread.side)?;
        let (mut bytes, mut chunk) = (Vec::new(), size);
        while chunk > 0 {
            match state.read_bytes(focus.thread.wave, focus.lane, address.plus(bytes.len() as u64), chunk) {
                Ok(part) => bytes.extend(part),
                Err(_) => chunk /= 2,
            }
            chunk = chunk.min(size - bytes.len());
        }
        Ok(bytes)
    }

    /// The calls that the frame's line has still to make: where each returns to, and the name of what it calls.
    pub fn calls_ahead(&self, at: FrameRef) -> Result<Vec<(Pc, Arc<str>)>> {
        let (frame, side) = (self.frame(at)?, at.focus.thread.side);
        let modules = &self.debuggee.modules[side];
        let function = module_at(modules, frame.pc()).and_then(|module| module.function_at(frame.pc()));
        let (Some(function), Some(backend), 0) = (function, self.debuggee.backend(side), at.depth) else {
            return Ok(Vec::new());
        };
        let line = |frame: &super::StackFrame| frame.point.as_ref().map(|point| (point.source.clone(), point.line));
        let calls = backend.calls(frame.pc()..function.range.end).into_iter();
        let on_line = calls.filter(|call| line(&self.frame_at(side, call_site(call.return_to))) == line(&frame));
        let name = |target: Option<Pc>| match target.and_then(|pc| module_at(modules, pc)?.frames_at(pc).pop()) {
            Some(callee) => plt_target(&callee).map_or_else(|| callee.function.clone(), Arc::from),
            None => "a call through a pointer".into(),
        };
        Ok(on_line.map(|call| (call.return_to, name(call.target))).collect())
    }

    /// The return addresses that the processor keeps apart, each with the frame that it leads into.
    pub fn shadow_stack(&self, thread: Thread) -> Result<Vec<(Pc, super::StackFrame)>> {
        let host = self.debuggee.host.as_ref().filter(|_| thread.side == Side::Host);
        let addresses = host
            .ok_or_else(|| Error::Refused("only a host thread has a shadow stack".to_owned()))?
            .shadow_stack(thread.wave)?;
        Ok(addresses.into_iter().map(|pc| (pc, self.frame_at(Side::Host, call_site(pc)))).collect())
    }

    /// Up to `before` instructions that end at `pc`, and up to `after` from `pc` on.
    pub fn disassemble(&self, pc: Pc, before: usize, after: usize) -> Result<[Vec<ListedInstruction>; 2]> {
        let side = self.debuggee.side_of(pc);
        let backend = self.debuggee.backend(side).ok_or(Error::NoProgram)?;
        let module = module_at(&self.debuggee.modules[side], pc);

        // Instructions vary in length, so the way back is to decode forward from the start of a function.
        let (mut earlier, mut start) = (Vec::new(), pc);
        while earlier.len() < before {
            let previous = |gap| module?.function_at(Pc(start.0.checked_sub(gap)?));
            let Some(function) = (1..MAX_PADDING).find_map(previous).filter(|f| f.range.start < start) else { break };
            earlier.splice(..0, backend.disassemble(function.range.start..start).unwrap_or_default());
            start = function.range.start;
        }
        earlier.drain(..earlier.len().saturating_sub(before));

        let (mut later, mut next) = (Vec::new(), pc);
        while later.len() < after {
            let chunk = backend.disassemble(next..Pc(next.0.saturating_add(LISTING_CHUNK))).unwrap_or_default();
            let Some(last) = chunk.last() else { break };
            next = Pc(last.pc.0.saturating_add(last.bytes.len().max(1) as u64));
            later.extend(chunk);
        }
        later.truncate(after);

        let list = |instruction: Instruction| {
            let frames = module.map(|module| module.frames_at(instruction.pc)).unwrap_or_default();
            let is_entry =
                module.and_then(|module| module.function_at(instruction.pc)).is_some_and(|f| f.entry == instruction.pc);
            ListedInstruction {
                symbol: frames.last().filter(|_| is_entry).map(|frame| frame.function.clone()),
                point: frames.first().and_then(|frame| Some(self.sources.present(frame.location.as_ref()?))),
                instruction,
            }
        };
        Ok([earlier, later].map(|instructions| instructions.into_iter().map(list).collect()))
    }
}
