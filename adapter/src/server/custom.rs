//! The requests under `lanescope/`. docs/protocol.md defines their bodies.

use std::collections::HashMap;

use lanescope_engine::eval::{Format, Number, Spread, kernel_name, parse};
use lanescope_engine::target::{Dim3, Lane, LaneMask, Progress};
use lanescope_engine::{Cell, LaneState, Side, Thread, View};
use serde::Deserialize;
use serde_json::{Value, json};

use super::threads::wave_name;
use super::variables::{cell_text, spread_waves};
use super::wave_table::{WaveRow, waiting_groups};
use super::{Reply, Result, Server, page};
use crate::protocol::encode;

const DEFAULT_PAGE: i64 = 256;
const MAX_PAGE: i64 = 16_384;
const MAX_EXPRESSIONS: usize = 64;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WavesArguments {
    start: Option<i64>,
    count: Option<i64>,
    #[serde(default)]
    filter: String,
    sort: Option<WaveKey>,
    #[serde(default)]
    descending: bool,
    group_by: Option<WaveKey>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "camelCase")]
enum WaveKey {
    Kernel,
    Group,
    Location,
    Cause,
    ActiveLanes,
}

impl WaveKey {
    fn order(self, row: &WaveRow) -> (String, Dim3) {
        let number = |number: u64| Dim3::new(number, 0, 0);
        match self {
            Self::Kernel => (row.kernel.to_string(), Dim3::default()),
            Self::Group => (format!("{:020}", row.placement.dispatch.id.0), row.placement.group),
            Self::Location => match (row.place.rsplit_once(':'), &row.frame.point) {
                (Some((file, _)), Some(point)) => (file.to_owned(), number(point.line.into())),
                _ => (row.place.clone(), Dim3::default()),
            },
            Self::Cause => (row.cause().to_owned(), Dim3::default()),
            Self::ActiveLanes => (String::new(), number(row.wave.active.count() as u64)),
        }
    }

    fn label(self, row: &WaveRow) -> String {
        match self {
            Self::Kernel => row.kernel.to_string(),
            Self::Group => format!("{} {}", row.placement.group, row.kernel),
            Self::Location => row.place.clone(),
            Self::Cause => row.cause().to_owned(),
            Self::ActiveLanes => row.wave.active.count().to_string(),
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LaneWatchArguments {
    expressions: Vec<String>,
    frame_id: Option<i64>,
    #[serde(default)]
    scope: WatchScope,
    start: Option<i64>,
    count: Option<i64>,
    #[serde(default)]
    hex: bool,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
enum WatchScope {
    #[default]
    Wave,
    Group,
    Resident,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FocusArguments {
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

fn bounded_page(start: Option<i64>, count: Option<i64>, length: usize) -> std::ops::Range<usize> {
    page(start, Some(count.filter(|count| *count > 0).unwrap_or(DEFAULT_PAGE).min(MAX_PAGE)), length)
}

/// One to three numbers. Those left out are 0.
pub fn ids(numbers: &[u64]) -> Result<Dim3> {
    match *numbers {
        [x] => Ok(Dim3::new(x, 0, 0)),
        [x, y] => Ok(Dim3::new(x, y, 0)),
        [x, y, z] => Ok(Dim3::new(x, y, z)),
        _ => Err("an id has one to three numbers".into()),
    }
}

/// JSON's numbers cannot hold 64 lanes.
fn mask(lanes: LaneMask) -> String {
    format!("{:#x}", lanes.0)
}

impl Server {
    pub(super) fn devices(&self) -> Reply {
        let (devices, dispatches) = self.session.gpu().map(|gpu| (gpu.devices(), gpu.dispatches())).unwrap_or_default();
        let devices = devices.iter().map(|device| {
            json!({
                "id": device.id.0, "name": device.name, "architecture": device.architecture,
                "widths": device.widths, "maxResidentWaves": device.max_resident_waves,
            })
        });
        let dispatch = |progress: &Progress| {
            let dispatch = &progress.dispatch;
            json!({
                "id": dispatch.id.0, "device": dispatch.device.0, "kernel": kernel_name(&dispatch.kernel),
                "ordinal": dispatch.ordinal, "width": progress.width,
                "globalSize": dispatch.global_size.to_array(), "groupSize": dispatch.group_size.to_array(),
                "groups": {
                    "total": dispatch.group_count().volume(), "finished": progress.finished,
                    "resident": progress.resident, "waiting": waiting_groups(progress),
                },
            })
        };
        Ok(encode(
            json!({"devices": devices.collect::<Vec<_>>(), "dispatches": dispatches.iter().map(dispatch).collect::<Vec<_>>()}),
        ))
    }

    pub(super) fn waves(&self, arguments: WavesArguments) -> Reply {
        let inspector = self.session.inspect()?;
        let mut rows = self.wave_rows(inspector, &arguments.filter)?;
        arguments.sort.into_iter().for_each(|key| rows.sort_by_cached_key(|row| key.order(row)));
        if arguments.descending {
            rows.reverse();
        }
        let groups = arguments.group_by.map(|key| {
            rows.sort_by_cached_key(|row| key.order(row));
            let mut start = 0;
            let group = |rows: &[WaveRow]| {
                start += rows.len();
                json!({"label": key.label(&rows[0]), "start": start - rows.len(), "count": rows.len()})
            };
            rows.chunk_by(|a, b| key.order(a) == key.order(b)).map(group).collect::<Vec<_>>()
        });
        let focused = self.session.focused_thread().ok();
        let describe = |row: &WaveRow| {
            let (wave, point) = (row.wave, row.frame.point.as_ref());
            json!({
                "threadId": self.roster.id(row.thread()), "name": wave_name(wave),
                "device": row.placement.dispatch.device.0, "dispatch": row.placement.dispatch.id.0, "kernel": *row.kernel,
                "group": row.placement.group.to_array(), "index": row.placement.index,
                "function": *row.frame.function, "location": row.place, "pc": wave.pc.to_string(),
                "source": point.map(|point| self.dap_source(&point.source)), "line": point.map(|point| self.dap_line(point.line)),
                "cause": Some(row.cause()).filter(|cause| !cause.is_empty()),
                "width": wave.width, "lanes": wave.occupied().count(),
                "live": mask(wave.live), "active": mask(wave.active), "hit": mask(wave.hit()),
                "lane": inspector.focus(row.thread()).ok().map(|focus| focus.lane.0),
                "focused": focused == Some(row.thread()), "pinned": self.roster.pinned.contains(&row.thread()),
            })
        };
        let waves: Vec<_> =
            rows[bounded_page(arguments.start, arguments.count, rows.len())].iter().map(describe).collect();
        Ok(encode(
            json!({"total": rows.len(), "resident": inspector.waves(Side::Gpu)?.len(), "waves": waves, "groups": groups}),
        ))
    }

    pub(super) fn lane_watch(&self, arguments: LaneWatchArguments) -> Reply {
        if arguments.expressions.len() > MAX_EXPRESSIONS {
            return Err(format!("one request may watch {MAX_EXPRESSIONS} expressions at most").into());
        }
        let (inspector, at, format) =
            (self.session.inspect()?, self.frame(arguments.frame_id)?, Format { hex: arguments.hex });
        let spread = match arguments.scope {
            WatchScope::Wave => Spread::Lanes,
            WatchScope::Group => Spread::Workgroup,
            WatchScope::Resident => Spread::Resident,
        };
        let waves = spread_waves(inspector, at.focus.thread, spread)?;
        let sweeps: Vec<_> = arguments.expressions.iter().map(|text| inspector.sweep(at, &parse(text)?)).collect();
        let lanes = || waves.iter().flat_map(|wave| wave.occupied().iter().map(|lane| (Thread::gpu(wave.id), lane)));
        let total = lanes().count();
        let wanted = bounded_page(arguments.start, arguments.count, total);
        let lanes: Vec<_> = lanes().take(wanted.end).skip(wanted.start).collect();

        let (mut rows, mut types) = (Vec::new(), HashMap::new());
        for lanes in lanes.chunk_by(|a, b| a.0 == b.0) {
            self.progress.check()?;
            let (thread, view) = (lanes[0].0, inspector.view(lanes[0].0)?);
            let columns: Vec<_> = sweeps
                .iter()
                .map(|sweep| sweep.as_ref().ok().map(|sweep| sweep.over(thread)).transpose())
                .collect::<Result<_, _>>()?;
            for (index, cells) in columns.iter().enumerate() {
                let value = cells.iter().flatten().find_map(|cell| cell.value.as_ref().ok());
                value.into_iter().for_each(|value| _ = types.entry(index).or_insert_with(|| value.type_name()));
            }
            rows.extend(lanes.iter().map(|&(_, lane)| {
                let cell = |cells: &Option<Vec<Cell>>| {
                    cells.as_ref().map_or(json!({}), |cells| watch_cell(&view, &cells[lane.index()], format))
                };
                json!({
                    "threadId": self.roster.id(thread), "lane": lane.0, "state": LaneState::of(view.wave, lane).name(),
                    "global": view.wave.work_item(lane).map(|item| item.global.to_array()),
                    "cells": columns.iter().map(cell).collect::<Vec<_>>(),
                })
            }));
        }
        let columns = arguments.expressions.iter().zip(&sweeps).enumerate().map(|(index, (text, sweep))| {
            json!({"expression": text, "type": types.get(&index), "error": sweep.as_ref().err().map(ToString::to_string)})
        });
        Ok(encode(json!({"total": total, "columns": columns.collect::<Vec<_>>(), "rows": rows})))
    }

    pub(super) fn focus(&mut self, arguments: FocusArguments) -> Reply {
        let shown = self.frame(None)?.focus;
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

    pub(super) fn settings(&mut self, arguments: SettingsArguments) -> Reply {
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

fn watch_cell(view: &View, cell: &Cell, format: Format) -> Value {
    let number = cell.value.as_ref().ok().and_then(|value| value.number(&view.reader())).map(Number::as_f64);
    let special =
        number.filter(|number| !number.is_finite()).map(|number| if number.is_nan() { "nan" } else { "infinity" });
    json!({"value": cell_text(view, cell, format), "number": number.filter(|number| number.is_finite()), "special": special})
}
