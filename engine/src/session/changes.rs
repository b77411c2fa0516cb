//! Changing a halted program: writes, jumps, forced returns and calls.

use std::time::{Duration, Instant};

use lanescope_eval::{Expression, Value, Write};
use lanescope_target::{Call, Pc, Register};

use super::Session;
use crate::code::module_at;
use crate::inspect::Snapshot;
use crate::{Error, Focus, FrameRef, MemoryRef, Reason, Result, Side, Source, Stop, Thread};

/// DWARF's number for `rip`.
const HOST_PC: Register = Register(16);
/// For all the calls of one expression.
const CALL_PATIENCE: Duration = Duration::from_secs(5);

impl Session {
    pub fn write(&mut self, Focus { thread, lane }: Focus, writes: &[Write]) -> Result<()> {
        self.inspect()?.wave(thread)?;
        self.outdate_copies();
        self.snapshot = Snapshot::default();
        let control = self.debuggee.control(thread.side)?;
        for write in writes {
            match write {
                Write::Memory { address, bytes } => control.write_memory(thread.wave, lane, *address, bytes)?,
                Write::Register { register, offset, bytes } => {
                    control.write_register(thread.wave, lane, *register, *offset, bytes)?
                }
            }
        }
        Ok(())
    }

    pub fn write_memory(&mut self, memory: MemoryRef, bytes: Vec<u8>) -> Result<()> {
        let (focus, address) = self.inspect()?.resolve(memory)?;
        self.write(focus, &[Write::Memory { address, bytes }])
    }

    /// Also says whether it made a call, which may have changed anything.
    pub fn evaluate_with_calls(
        &mut self,
        at: FrameRef,
        expression: &Expression,
        is_cancelled: &dyn Fn() -> bool,
    ) -> Result<(Value, bool)> {
        let mut calling = self.inspect()?.in_frame(at, |site, _| expression.check_with_calls(site))??;
        let (began, mut has_called) = (Instant::now(), false);
        while let Some(call) = self.inspector().in_frame(at, |_, scope| calling.next_call(scope))?? {
            has_called = true;
            self.outdate_copies();
            calling.returned(self.call(at.focus.thread.side, &call, began, is_cancelled)?);
        }
        Ok((self.inspector().in_frame(at, |_, scope| calling.finish(scope).lane(at.focus.lane))?, has_called))
    }

    /// A call can print, load libraries and start threads.
    pub(super) fn call(
        &mut self,
        side: Side,
        call: &Call,
        began: Instant,
        is_cancelled: &dyn Fn() -> bool,
    ) -> Result<Vec<u8>> {
        let result = self.debuggee.control(side)?.call(call, &|| began.elapsed() > CALL_PATIENCE || is_cancelled());
        self.drain();
        self.snapshot = Snapshot::default();
        Ok(result?)
    }

    /// The places in host code that a jump to this line could mean, each with its line.
    pub fn jump_targets(&self, source: &Source, line: u32) -> Vec<(Pc, u32)> {
        let spellings_in = self.sources.matcher(source);
        let in_module = |module: &std::sync::Arc<lanescope_symbols::Module>| {
            let found = spellings_in(module).into_iter().flat_map(|spelling| module.resolve_line(&spelling.path, line));
            found.map(|found| (found.pc, found.line)).collect::<Vec<_>>()
        };
        let mut targets: Vec<_> = self.debuggee.modules[Side::Host].iter().flat_map(in_module).collect();
        // A template's line is in many functions, and editors take the first target.
        let focus = self.focused_thread().ok();
        targets.sort_by_key(|(pc, _)| !focus.is_some_and(|thread| self.is_in_function_of(thread, *pc)));
        targets
    }

    fn is_in_function_of(&self, thread: Thread, pc: Pc) -> bool {
        let entry = |pc| Some(module_at(&self.debuggee.modules[Side::Host], pc)?.function_at(pc)?.entry);
        self.inspector().wave(thread).is_ok_and(|wave| entry(pc).is_some() && entry(pc) == entry(wave.pc))
    }

    pub fn jump(&mut self, thread: Thread, pc: Pc) -> Result<()> {
        let focus = self.host_focus(thread, "jump to a line")?;
        if !self.is_in_function_of(thread, pc) {
            return Err(Error::Refused(
                "that line is in another function, whose frame this thread does not have".to_owned(),
            ));
        }
        self.move_to(focus, vec![register_write(HOST_PC, pc.0)], "Jumped".to_owned())
    }

    /// Leaves the thread's innermost function at once. No destructor runs.
    pub fn force_return(&mut self, thread: Thread, value: Option<&Expression>) -> Result<()> {
        let at = FrameRef { focus: self.host_focus(thread, "return early")?, depth: 0 };
        let inspector = self.inspector();
        let stack = inspector.stack(at.focus, 2)?;
        let function = &inspector.frame(at)?.function;
        if stack.frames.get(1).is_some_and(|caller| caller.inline_depth > 0) {
            return Err(Error::Refused(format!("{function} is inlined here, so it has no frame to leave")));
        }
        let value = value.map(|value| inspector.evaluate(at, value)).transpose()?;
        let (popped, result) = inspector.in_frame(at, |site, scope| {
            let result =
                value.as_ref().map_or(Ok(Vec::new()), |value| lanescope_eval::return_writes(site, scope, value));
            (lanescope_symbols::pop_writes(site.modules, scope.state, scope.wave), result)
        })?;
        let popped = popped.ok_or_else(|| Error::Refused(format!("the caller of {function} cannot be found")))?;
        let writes = popped.into_iter().map(|(register, word)| register_write(register, word)).chain(result?);
        self.move_to(at.focus, writes.collect(), format!("Returned from {function}"))
    }

    fn host_focus(&self, thread: Thread, deed: &str) -> Result<Focus> {
        self.ensure_movable()?;
        if thread.side == Side::Gpu {
            return Err(Error::Refused(format!(
                "a lane cannot {deed}, since it runs in lockstep with its wave; a host thread can"
            )));
        }
        self.inspector().focus(thread)
    }

    fn move_to(&mut self, focus: Focus, writes: Vec<Write>, remark: String) -> Result<()> {
        self.write(focus, &writes)?;
        self.run.viewpoints.hidden.remove(&focus.thread);
        self.run.returned.remove(&focus.thread);
        self.report(Stop { focus, reason: Reason::Arrived(Some(remark)) })
    }
}

fn register_write(register: Register, word: u64) -> Write {
    Write::Register { register, offset: 0, bytes: word.to_le_bytes().to_vec() }
}
