//! Host threads and waves as DAP threads: their ids, which are listed, their stacks, and moving the focus.
//!
//! Editors slow down with an event for each wave, and nvim-dap resumes the program if a second thread stops. So a stop
//! has one `stopped` and at most one `thread` event, and the focus moves by `continued` and then `stopped`.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};

use lanescope_engine::eval::kernel_name;
use lanescope_engine::target::Wave;
use lanescope_engine::{Code, Focus, FrameRef, Side, Thread};
use serde_json::{Value, json};

use super::sources::module_id;
use super::{Reply, Result, Server, page};
use crate::protocol::{
    PresentationHint, StackFrame, StackFrameModuleid, StackFramePresentationhint, StackTraceArguments,
    StoppedEventBody, StoppedEventReason, encode,
};

#[derive(Default)]
pub struct Roster {
    last_id: Cell<i64>,
    ids: RefCell<HashMap<Thread, i64>>,
    threads: RefCell<HashMap<i64, Thread>>,
    /// Those that the client has heard of.
    announced: HashSet<Thread>,
    pub pinned: HashSet<Thread>,
    pub limit: usize,
    /// With their names, as of the last stop.
    pub listed: Vec<(Thread, String)>,
    left_out: usize,
}

impl Roster {
    pub fn id(&self, thread: Thread) -> i64 {
        *self.ids.borrow_mut().entry(thread).or_insert_with(|| {
            let id = self.last_id.get() + 1;
            self.last_id.set(id);
            self.threads.borrow_mut().insert(id, thread);
            id
        })
    }

    pub fn thread(&self, id: i64) -> Result<Thread> {
        Ok(self.threads.borrow().get(&id).copied().ok_or_else(|| format!("there is no thread {id}"))?)
    }

    pub fn remove(&mut self, thread: Thread) -> Option<i64> {
        self.announced.remove(&thread);
        self.ids.get_mut().remove(&thread).inspect(|id| _ = self.threads.get_mut().remove(id))
    }

    pub fn clear(&mut self) {
        *self = Self { last_id: self.last_id.clone(), limit: self.limit, ..Self::default() };
    }

    /// The rows of as many waves as are listed, in order: the focused one, then pinned ones, then those with a cause.
    fn most_urgent(&self, waves: &[Wave], focus: Option<Thread>) -> Vec<usize> {
        let mut ranks: [Vec<usize>; 5] = Default::default();
        for (row, wave) in waves.iter().enumerate() {
            let rank = match Thread::gpu(wave.id) {
                thread if Some(thread) == focus => 0,
                thread if self.pinned.contains(&thread) => 1 + usize::from(wave.cause.is_none()),
                _ => 3 + usize::from(wave.cause.is_none()),
            };
            if ranks[rank].len() < self.limit {
                ranks[rank].push(row);
            }
        }
        let mut rows: Vec<usize> = ranks.into_iter().flatten().take(self.limit).collect();
        rows.sort_unstable();
        rows
    }

    fn retain(&mut self, lives: impl Fn(&Thread) -> bool) {
        self.ids.get_mut().retain(|thread, _| lives(thread));
        self.threads.get_mut().retain(|_, thread| lives(thread));
        self.announced.retain(&lives);
        self.pinned.retain(&lives);
    }
}

/// What tells a wave apart comes first, since editors cut long names.
pub fn wave_name(wave: &Wave) -> String {
    name_with(wave, kernel_name)
}

fn name_with<'a>(wave: &'a Wave, kernel_name: impl FnOnce(&'a str) -> String) -> String {
    match &wave.placement {
        Some(at) => format!("{} w{} GPU {}", at.group, at.index, kernel_name(&at.dispatch.kernel)),
        None => format!("GPU wave {}", wave.id.0),
    }
}

impl Server {
    pub(super) fn threads(&self) -> Reply {
        let all = self.session.host_threads().into_iter().chain(self.roster.listed.iter().cloned());
        let threads: Vec<_> = all.map(|(thread, name)| json!({"id": self.roster.id(thread), "name": name})).collect();
        Ok(json!({"threads": threads}))
    }

    pub(super) fn announce_thread(&mut self, thread: Thread) {
        if self.roster.announced.insert(thread) {
            self.send("thread", json!({"reason": "started", "threadId": self.roster.id(thread)}));
        }
    }

    /// Chooses the waves that are listed, and tells the client if there are new ones.
    pub(super) fn relist_waves(&mut self) {
        let (Ok(inspector), focus) = (self.session.inspect(), self.session.focused_thread().ok()) else { return };
        let lacks_pinned = self.roster.pinned.iter().any(|thread| inspector.wave(*thread).is_err());
        let is_enough = |waves: &[Wave]| waves.len() >= self.roster.limit && !lacks_pinned;
        let waves = inspector
            .waves(Side::Gpu)
            .and_then(|waves| if is_enough(waves) { Ok(waves) } else { inspector.all_waves() });
        let waves = waves.unwrap_or_else(|error| {
            self.say(&format!("Cannot list the waves: {error}"));
            &[]
        });
        let unread = inspector.unread_waves();
        self.roster.retain(|thread| thread.side == Side::Host || unread > 0 || inspector.wave(*thread).is_ok());
        let rows = self.roster.most_urgent(waves, focus);
        let mut kernels = HashMap::new();
        let mut demangled = |kernel| String::clone(kernels.entry(kernel).or_insert_with(|| kernel_name(kernel)));
        let named = |row: &usize| (Thread::gpu(waves[*row].id), name_with(&waves[*row], &mut demangled));
        self.roster.listed = rows.iter().map(named).collect();

        let (total, left_out) = (waves.len() + unread, waves.len() + unread - rows.len());
        if std::mem::replace(&mut self.roster.left_out, left_out) != left_out && left_out > 0 {
            self.say(&format!(
                "{left_out} of {total} resident waves are not listed as threads. /waves and /focus reach them all."
            ));
        }
        let listed: Vec<Thread> = self.roster.listed.iter().map(|(thread, _)| *thread).collect();
        listed.iter().for_each(|thread| _ = self.roster.id(*thread));
        listed
            .iter()
            .find(|thread| !self.roster.announced.contains(thread))
            .copied()
            .into_iter()
            .for_each(|new| self.announce_thread(new));
        self.roster.announced.extend(listed);
    }

    /// The frame that a request names, or else the top of the focused thread.
    pub(super) fn frame(&self, id: Option<i64>) -> Result<FrameRef> {
        let inspector = self.session.inspect()?;
        let (thread, depth) = match id {
            Some(id) => self.handles.frame(id)?,
            None => (self.session.focused_thread()?, 0),
        };
        Ok(FrameRef { focus: inspector.focus(thread)?, depth })
    }

    /// `shown` is the lane that the editor is showing.
    pub(super) fn move_focus(&mut self, shown: Focus, focus: Focus) -> Result<()> {
        let stopped_in = self.session.focused_thread()?;
        self.session.set_focus(focus)?;
        self.relist_waves();
        if stopped_in == focus.thread && shown.thread == focus.thread && self.client.supports_invalidated_event {
            let stays = self.session.inspect()?.stack(focus, 1)?.lanes.contains(shown.lane);
            self.invalidate(if stays { &["variables"] } else { &["stacks", "variables"] });
        } else {
            if !self.session.is_non_stop() && (stopped_in != focus.thread || shown.thread != focus.thread) {
                self.defer("continued", json!({"threadId": self.roster.id(stopped_in), "allThreadsContinued": true}));
            }
            let stop = StoppedEventBody {
                reason: StoppedEventReason::Other("focus".to_owned()),
                description: Some("Focused".to_owned()),
                thread_id: Some(self.roster.id(focus.thread)),
                all_threads_stopped: Some(!self.session.is_non_stop()),
                ..Default::default()
            };
            self.defer("stopped", stop);
        }
        self.defer("lanescope/focusChanged", self.focus_body(focus));
        Ok(())
    }

    pub(super) fn focus_body(&self, focus: Focus) -> Value {
        let mut body = json!({"threadId": self.roster.id(focus.thread), "lane": focus.lane.0});
        let wave = self.session.inspect().and_then(|inspector| inspector.wave(focus.thread)).ok();
        if let Some((wave, item)) = wave.and_then(|wave| Some((wave, wave.work_item(focus.lane)?))) {
            body["workItem"] = json!({
                "global": item.global.to_array(), "local": item.local.to_array(), "group": item.group.to_array(),
            });
            body["lanes"] = wave.occupied().count().into();
        }
        body
    }

    /// Such as `work-item (5,0,0), lane 5 of (0,0,0) w0 GPU fill`.
    pub(super) fn describe_focus(&self, focus: Focus) -> String {
        let wave = self.session.inspect().and_then(|inspector| inspector.wave(focus.thread)).ok();
        match wave.filter(|_| focus.thread.side == Side::Gpu).map(|wave| (wave, wave.work_item(focus.lane))) {
            Some((wave, Some(item))) => {
                format!("work-item {}, lane {} of {}", item.global, focus.lane, wave_name(wave))
            }
            Some((wave, None)) => format!("lane {} of {}", focus.lane, wave_name(wave)),
            None => format!("host thread {}", self.roster.id(focus.thread)),
        }
    }

    pub(super) fn stack_trace(&self, arguments: StackTraceArguments) -> Reply {
        let inspector = self.session.inspect()?;
        let thread = self.roster.thread(arguments.thread_id)?;
        if !self.session.is_stopped(thread) {
            return Err("this thread is running; pause it first".into());
        }
        let wanted = page(arguments.start_frame, arguments.levels, usize::MAX);
        let stack = inspector.stack_unless(inspector.focus(thread)?, wanted.end, &|| self.progress.must_end())?;
        let has_user_code = stack.frames.iter().any(|frame| frame.code == Code::User);
        // Editors select the first frame that has a source. At a runtime call, that should not be a wrapper's.
        let sourceless = inspector.runtime_call(inspector.focus(thread)?).map_or(0, |_| stack.telling_depth());
        let describe = |depth: usize| {
            let frame = &stack.frames[depth];
            let is_minor = has_user_code && frame.code != Code::User;
            let mut source =
                frame.point.as_ref().filter(|_| depth >= sourceless).map(|point| self.dap_source(&point.source));
            source
                .iter_mut()
                .filter(|_| is_minor)
                .for_each(|source| source.presentation_hint = Some(PresentationHint::DeEmphasize));
            StackFrame {
                id: self.handles.frame_id(thread, depth),
                name: frame.function.to_string(),
                source,
                line: frame.point.as_ref().map_or(0, |point| self.dap_line(point.line)),
                column: frame.point.as_ref().map_or(0, |point| self.dap_column(point.column)),
                instruction_pointer_reference: Some(frame.pc().to_string()),
                module_id: frame.module.map(|id| StackFrameModuleid::String(module_id(thread.side, id))),
                presentation_hint: is_minor.then_some(StackFramePresentationhint::Subtle),
                ..Default::default()
            }
        };
        let depths = page(arguments.start_frame, arguments.levels, stack.frames.len());
        let frames: Vec<_> =
            depths.map(|depth| self.progress.check().map(|()| describe(depth))).collect::<Result<_>>()?;
        Ok(encode(json!({"stackFrames": frames, "totalFrames": stack.is_whole.then_some(stack.frames.len())})))
    }
}
