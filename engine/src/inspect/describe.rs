//! A finding in words: what went wrong, in which work-items, and where the kernel was launched.

use std::collections::BTreeMap;

use lanescope_eval::kernel_name;
use lanescope_target::{Cause, Dim3, Dispatch, Finding, FindingKind, Wave};

use super::{Inspector, StackFrame};
use crate::code::{Code, call_site};
use crate::{Exception, Filter, Result, Side, Thread};

const MAX_LISTED_ITEMS: usize = 32;

impl Inspector<'_> {
    /// Such as `kernel.cl:12`, or the function where there is no line.
    pub fn place(&self, frame: &StackFrame) -> String {
        frame.point.as_ref().map_or_else(|| frame.function.to_string(), |point| self.sources.label(point))
    }

    /// The user's host frame that launched the dispatch.
    pub fn launch_site(&self, dispatch: &Dispatch) -> Option<StackFrame> {
        let frames = dispatch.launch_stack.iter().map(|pc| self.frame_at(Side::Host, call_site(*pc)));
        frames.into_iter().find(|frame| frame.code == Code::User)
    }

    pub(crate) fn describe_finding(&self, wave: &Wave, finding: &Finding) -> Result<Exception> {
        let dispatch = self.dispatch_near(Thread::gpu(wave.id))?;
        let kernel = kernel_name(&dispatch.kernel);
        let mut lines = vec![finding.description.clone()];
        lines.push(format!("Kernel {kernel}, launch {}: {}", dispatch.ordinal, finding.error_name));
        match finding.kind {
            FindingKind::Fault => self.list_culprits(&dispatch, &mut lines)?,
            FindingKind::Barrier => self.list_group(wave, &mut lines)?,
        }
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
