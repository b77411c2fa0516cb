//! A finding in words: what went wrong, in which work-items, and where the kernel was launched.

use std::collections::BTreeMap;

use lanescope_eval::{kernel_name, parse};
use lanescope_target::{Cause, Dim3, Dispatch, Finding, FindingKind, Note, Pc, Wave};

use super::{Inspector, StackFrame};
use crate::api::{self, Caller, RuntimeCall};
use crate::code::{Code, call_site, module_at};
use crate::{Exception, Filter, Focus, FrameRef, MemoryRef, Result, Side, Thread};

const MAX_LISTED_ITEMS: usize = 32;

impl Inspector<'_> {
    /// Such as `kernel.cl:12`, or the function where there is no line.
    pub fn place(&self, frame: &StackFrame) -> String {
        frame.point.as_ref().map_or_else(|| frame.function.to_string(), |point| self.sources.label(point))
    }

    /// The user's host frame that launched the dispatch.
    pub fn launch_site(&self, dispatch: &Dispatch) -> Option<StackFrame> {
        self.users_frame(Side::Host, dispatch.launch_stack.iter().copied().map(call_site))
    }

    /// The innermost of the user's frames at some addresses.
    pub(super) fn users_frame(&self, side: Side, pcs: impl Iterator<Item = Pc>) -> Option<StackFrame> {
        pcs.map(|pc| self.frame_at(side, pc)).find(|frame| frame.code == Code::User)
    }

    /// Where on the host a call was made that returns to `pc`.
    pub fn caller_place(&self, pc: Pc) -> String {
        self.place(&self.frame_at(Side::Host, call_site(pc)))
    }

    /// The call of a GPU runtime that a host thread has stopped at the start of, or at the failure of.
    pub fn runtime_call(&self, focus: Focus) -> Option<RuntimeCall> {
        let view = self.view(focus.thread).ok().filter(|_| focus.thread.side == Side::Host)?;
        let at_entry = || {
            let (top, pc) = (self.frame(FrameRef { focus, depth: 0 }).ok()?, view.wave.pc);
            module_at(view.modules, pc)?.function_at(pc).filter(|function| pc <= function.body)?;
            api::call_at_entry(&top.function, Caller { state: &view.state, thread: view.wave.id }, top.frame.cfa?)
        };
        self.tracer.failure(view.wave.id, view.wave.pc).or_else(at_entry)
    }

    pub(crate) fn describe_failed_call(&self, focus: Focus, call: &RuntimeCall) -> Exception {
        let place = self
            .stack(focus, 1)
            .ok()
            .and_then(|stack| Some(format!("\nCalled at {}", self.place(stack.telling_frame()?))));
        Exception {
            id: Filter::ApiError.id().to_owned(),
            headline: format!("{} failed with {}", call.name(), call.failure.as_deref().unwrap_or_default()),
            description: format!("{call}{}", place.unwrap_or_default()),
            error_name: call.failure.clone(),
        }
    }

    pub(crate) fn describe_note(&self, note: &Note) -> String {
        let side = if note.on_host { Side::Host } else { Side::Gpu };
        let pcs = note
            .stack
            .iter()
            .enumerate()
            .map(|(depth, &pc)| if depth == 0 && !note.on_host { pc } else { call_site(pc) });
        self.users_frame(side, pcs)
            .map_or_else(|| note.text.clone(), |frame| format!("{} at {}", note.text, self.place(&frame)))
    }

    /// The thread stands at the start of the runtime's function that throws, whose second argument names the type.
    pub(crate) fn describe_throw(&self, focus: Focus) -> Exception {
        let type_name = || {
            let at = FrameRef { focus, depth: 0 };
            self.frame(at).ok().filter(|frame| !frame.function.contains("rethrow"))?;
            let name = self.evaluate(at, &parse("((char **)$rsi)[1]").ok()?).ok()?;
            let address = name.address(&self.view(focus.thread).ok()?.reader())?;
            let bytes = self.read_memory(MemoryRef { through: None, address }, 1024).ok()?;
            let mangled = std::ffi::CStr::from_bytes_until_nul(&bytes).ok()?.to_string_lossy();
            Some(kernel_name(&format!("_ZTS{}", mangled.trim_start_matches('*'))))
        };
        let (type_name, stack) = (type_name(), self.stack(focus, 1).ok());
        let place =
            stack.as_ref().and_then(|stack| stack.telling_frame()).map(|frame| format!(" at {}", self.place(frame)));
        let deed =
            type_name.as_ref().map_or_else(|| "An exception is thrown".to_owned(), |name| format!("{name} is thrown"));
        Exception { error_name: type_name, ..Exception::plain(Filter::Throw.id(), deed + &place.unwrap_or_default()) }
    }

    pub(crate) fn describe_finding(&self, wave: &Wave, finding: &Finding) -> Result<Exception> {
        let dispatch = self.dispatch_near(Thread::gpu(wave.id))?;
        let kernel = kernel_name(&dispatch.kernel);
        let mut lines = vec![finding.description.clone()];
        let launch = dispatch.known_ordinal().map(|ordinal| format!(", launch {ordinal}")).unwrap_or_default();
        lines.push(format!("Kernel {kernel}{launch}: {}", finding.error_name));
        match finding.kind {
            FindingKind::Barrier => self.list_group(wave, &mut lines)?,
            _ => self.list_culprits(&dispatch, &mut lines)?,
        }
        lines.extend(finding.notes.iter().map(|note| self.describe_note(note)));
        let (guilty, stopped) = (self.frame_at(Side::Gpu, finding.pc), self.frame_at(Side::Gpu, wave.pc));
        if finding.kind == FindingKind::Fault
            && guilty.point.as_ref().map(|at| at.line) != stopped.point.as_ref().map(|at| at.line)
        {
            lines.push(format!("The fault is at {}; the wave ran on to {}", self.place(&guilty), self.place(&stopped)));
        }
        lines.extend(
            self.launch_site(&dispatch)
                .map(|frame| format!("Launched at {} in {}", self.place(&frame), frame.function)),
        );
        Ok(Exception {
            id: Filter::from(finding.kind).id().to_owned(),
            error_name: Some(finding.error_name.clone()),
            headline: format!("{kernel}: {}", finding.description.lines().next().unwrap_or_default()),
            description: lines.join("\n"),
        })
    }

    fn list_culprits(&self, dispatch: &Dispatch, lines: &mut Vec<String>) -> Result<()> {
        let mut count = 0;
        for wave in self.waves(Side::Gpu)? {
            let (Some(Cause::Finding(finding)), Some(at)) = (&wave.cause, &wave.placement) else { continue };
            for lane in finding.lanes.iter().filter(|_| at.dispatch.id == dispatch.id) {
                count += 1;
                let Some(item) = wave.work_item(lane).filter(|_| count <= MAX_LISTED_ITEMS) else { continue };
                let guilty = self.frame_at(Side::Gpu, finding.pc);
                let stack = self.stack(Thread::gpu(wave.id).lane(lane), 1).ok().filter(|_| guilty.code != Code::User);
                let place = self.place(stack.as_ref().and_then(|stack| stack.telling_frame()).unwrap_or(&guilty));
                lines
                    .push(format!("Work-item {} (group {}, local {}) at {place}", item.global, item.group, item.local));
            }
        }
        lines.extend(
            (count > MAX_LISTED_ITEMS).then(|| format!("... and {} more work-items", count - MAX_LISTED_ITEMS)),
        );
        Ok(())
    }

    /// Who waits where, and who never came.
    fn list_group(&self, member: &Wave, lines: &mut Vec<String>) -> Result<()> {
        let mut places: BTreeMap<String, Vec<Dim3>> = BTreeMap::new();
        let mut ended = member.placement.as_ref().map_or(0, |at| at.dispatch.size_of_group(at.group).volume());
        for wave in self.group_of(Thread::gpu(member.id))? {
            ended = ended.saturating_sub(wave.live.count() as u64);
            for stack in self.stacks(Thread::gpu(wave.id), 1)? {
                let items = stack.lanes.iter().filter_map(|lane| Some(wave.work_item(lane)?.global));
                places
                    .entry(stack.telling_frame().map(|frame| self.place(frame)).unwrap_or_default())
                    .or_default()
                    .extend(items);
            }
        }
        for (place, items) in places {
            let named: Vec<_> = items.iter().take(4).map(Dim3::to_string).collect();
            let more = if items.len() > named.len() { ", ..." } else { "" };
            lines.push(format!("{} of the group at {place}: {}{more}", items.len(), named.join(", ")));
        }
        lines.extend((ended > 0).then(|| format!("{ended} of the group have ended")));
        Ok(())
    }
}
