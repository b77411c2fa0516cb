//! `lanescope/focus` and `lanescope/settings`: which work-item is shown, which stops, and which move.

use lanescope_engine::target::Lane;
use serde::Deserialize;
use serde_json::json;

use super::ids;
use crate::server::{Reply, Server};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FocusArguments {
    frame_id: Option<i64>,
    thread_id: Option<i64>,
    lane: Option<u8>,
    global: Option<Vec<u64>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SettingsArguments {
    scheduler_locking: Option<LockingArguments>,
    max_gpu_threads: Option<usize>,
    show_shadowed: Option<bool>,
    only: Option<Vec<u64>>,
}

#[derive(Deserialize)]
struct LockingArguments {
    step: Option<bool>,
    r#continue: Option<bool>,
}

impl Server {
    pub(in crate::server) fn focus(&mut self, arguments: FocusArguments) -> Reply {
        let shown = self.frame(arguments.frame_id)?.focus;
        let thread = arguments.thread_id.map_or(Ok(shown.thread), |id| self.roster.thread(id))?;
        let focus = match (&arguments.global, arguments.lane) {
            (Some(global), _) => self.resident_item(thread, ids(global)?)?,
            (None, Some(lane)) => thread.lane(Lane(lane)),
            (None, None) => self.session.inspect()?.focus(thread)?,
        };
        if arguments.thread_id.is_some() || focus != shown {
            self.move_focus(shown, focus)?;
        }
        Ok(self.focus_body(focus))
    }

    pub(in crate::server) fn settings(&mut self, arguments: SettingsArguments) -> Reply {
        if let Some(only) = &arguments.only {
            self.session.set_only(if only.is_empty() { None } else { Some(ids(only)?) });
        }
        let mut locking = self.session.locking();
        if let Some(wanted) = &arguments.scheduler_locking {
            locking.on_step = wanted.step.unwrap_or(locking.on_step);
            locking.on_continue = wanted.r#continue.unwrap_or(locking.on_continue);
            self.session.set_locking(locking);
        }
        if let Some(show) = arguments.show_shadowed {
            self.show_shadowed = show;
            self.invalidate(&["variables"]);
        }
        if let Some(limit) = arguments.max_gpu_threads {
            self.roster.limit = if limit == 0 { usize::MAX } else { limit };
            self.relist_waves();
            self.invalidate(&["threads"]);
        }
        Ok(json!({
            "schedulerLocking": {"step": locking.on_step, "continue": locking.on_continue},
            "maxGpuThreads": if self.roster.limit == usize::MAX { 0 } else { self.roster.limit },
            "showShadowed": self.show_shadowed,
            "only": self.session.only().map_or(Vec::new(), |item| item.to_array().to_vec()),
        }))
    }
}
