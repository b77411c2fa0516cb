//! The tables of waves and of dispatches, as the console and the custom requests both show them.

use std::collections::HashMap;
use std::rc::Rc;

use lanescope_engine::eval::kernel_name;
use lanescope_engine::target::{Cause, FindingKind, Placement, Progress, Wave};
use lanescope_engine::{Code, Inspector, Side, StackFrame, Thread};

use super::{Result, Server};

/// With more, reading the stacks of waves that stand in a runtime's code would make the table slow on hardware.
const MAX_UNWOUND_WAVES: usize = 1024;

pub struct WaveRow<'a> {
    pub wave: &'a Wave,
    pub placement: &'a Placement,
    pub kernel: Rc<str>,
    pub frame: Rc<StackFrame>,
    /// Such as `kernel.cl:12`.
    pub place: Rc<str>,
}

impl WaveRow<'_> {
    pub fn thread(&self) -> Thread {
        Thread::gpu(self.wave.id)
    }

    /// Empty for a wave that was only halted with the others.
    pub fn cause(&self) -> &'static str {
        match &self.wave.cause {
            Some(Cause::Trap(_)) => "breakpoint",
            Some(Cause::Stepped | Cause::HistoryStart) => "step",
            Some(Cause::Launch) => "launch",
            Some(Cause::Finding(finding)) => match finding.kind {
                FindingKind::Fault => "fault",
                FindingKind::Barrier => "deadlock",
                FindingKind::Race => "race",
                FindingKind::Uninitialized => "uninitialized",
                FindingKind::Nan => "nan",
            },
            Some(Cause::Signal(_)) => "signal",
            None if self.wave.at_barrier => "barrier",
            None => "",
        }
    }

    /// Each word must be in the kernel's or function's name, or be the group, wave, place, file, cause or state.
    fn matches(&self, words: &[String]) -> bool {
        let Placement { group, index, .. } = self.placement;
        let file = self.place.rsplit_once(':').map_or("", |(file, _)| file);
        let state = if self.wave.active == self.wave.live { "converged" } else { "diverged" };
        words.iter().all(|word| {
            let whole = [&group.to_string(), &format!("w{index}"), &*self.place, file, self.cause(), state];
            whole.iter().any(|part| part.eq_ignore_ascii_case(word))
                || word.starts_with(':') && self.place.ends_with(word.as_str())
                || [&*self.kernel, &*self.frame.function].iter().any(|name| name.to_lowercase().contains(word))
        })
    }
}

impl Server {
    pub(super) fn wave_rows<'a>(&self, inspector: Inspector<'a>, filter: &str) -> Result<Vec<WaveRow<'a>>> {
        let words: Vec<String> = filter.split_whitespace().map(str::to_lowercase).collect();
        let (mut kernels, mut frames, mut rows) = (HashMap::new(), HashMap::new(), Vec::new());
        let waves = inspector.all_waves()?;
        let with_place = |frame: StackFrame| (Rc::<str>::from(inspector.place(&frame)), Rc::new(frame));
        for wave in waves {
            let Some(placement) = &wave.placement else { continue };
            self.progress.check()?;
            let kernel: &Rc<str> =
                kernels.entry(placement.dispatch.id).or_insert_with(|| kernel_name(&placement.dispatch.kernel).into());
            let at_pc = frames.entry(wave.pc).or_insert_with(|| with_place(inspector.frame_at(Side::Gpu, wave.pc)));
            let (mut place, mut frame) = at_pc.clone();
            if frame.code != Code::User && waves.len() <= MAX_UNWOUND_WAVES {
                let stacks = inspector.stacks(Thread::gpu(wave.id), 1)?;
                let telling = stacks.first().and_then(|stack| stack.telling_frame().cloned());
                (place, frame) = telling.map_or((place, frame), with_place);
            }
            let row = WaveRow { wave, placement, kernel: kernel.clone(), place, frame };
            rows.extend(row.matches(&words).then_some(row));
        }
        Ok(rows)
    }
}

/// The groups of a dispatch that have not started, where the device can tell.
pub fn waiting_groups(progress: &Progress) -> Option<u64> {
    Some(progress.dispatch.group_count().volume().saturating_sub(progress.finished? + progress.resident))
}
