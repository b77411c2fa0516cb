//! `lanescope/laneWatch` and `lanescope/setLaneValue`: many expressions over many lanes, and writing one of the cells.

use std::cmp::Ordering;

use lanescope_engine::eval::{Format, Number, Spread, parse};
use lanescope_engine::target::{Lane, Wave};
use lanescope_engine::{Cell, Focus, LaneState, Sweep, Thread, View};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Reading, as_text, bounded_page, cell_number, csv};
use crate::server::variables::{Slot, cell_text, spread_waves};
use crate::server::{Reply, Result, Server};

const MAX_EXPRESSIONS: usize = 64;

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LaneWatchArguments {
    pub expressions: Vec<String>,
    pub frame_id: Option<i64>,
    #[serde(default)]
    pub scope: WatchScope,
    pub start: Option<i64>,
    pub count: Option<i64>,
    #[serde(default)]
    pub hex: bool,
    pub sort: Option<usize>,
    #[serde(default)]
    pub descending: bool,
    #[serde(default)]
    pub csv: bool,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum WatchScope {
    #[default]
    Wave,
    Group,
    Resident,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SetLaneValueArguments {
    expression: String,
    value: String,
    thread_id: i64,
    lane: u8,
    frame_id: Option<i64>,
    #[serde(default)]
    hex: bool,
}

#[derive(Serialize)]
pub struct Table {
    pub total: usize,
    function: String,
    /// Of the frame's own lane.
    #[serde(skip_serializing_if = "Option::is_none")]
    position: Option<usize>,
    pub columns: Vec<Column>,
    pub rows: Vec<Row>,
}

#[derive(Serialize)]
pub struct Column {
    pub expression: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    r#type: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    thread_id: i64,
    pub lane: u8,
    pub state: &'static str,
    pub global: [u64; 3],
    pub cells: Vec<Reading>,
}

impl Table {
    pub fn csv(&self, with_headings: bool) -> String {
        let headings = ["x", "y", "z", "lane", "state"].map(str::to_owned).into_iter();
        let headings = headings.chain(self.columns.iter().map(|column| column.expression.clone()));
        let line = |row: &Row| {
            let ids = row.global.into_iter().chain([row.lane.into()]).map(|id| id.to_string());
            let cells = row.cells.iter().zip(&self.columns).map(|(cell, column)| {
                cell.value.clone().unwrap_or_else(|| format!("<{}>", column.error.as_deref().unwrap_or_default()))
            });
            csv::line(ids.chain([row.state.to_owned()]).chain(cells))
        };
        with_headings.then(|| csv::line(headings)).into_iter().chain(self.rows.iter().map(line)).collect()
    }
}

fn lanes_of(wave: &Wave) -> impl Iterator<Item = Focus> {
    wave.occupied().iter().map(|lane| Thread::gpu(wave.id).lane(lane))
}

enum SortKey {
    Number(Number),
    Text(String),
}

impl SortKey {
    fn of(view: &View, cell: &Cell) -> Option<Self> {
        let is_there = || cell.value.as_ref().is_ok_and(|value| value.unavailable(&view.reader()).is_none());
        let text = || is_there().then(|| Self::Text(cell_text(view, cell, Format::default())));
        cell_number(view, cell).map(Self::Number).or_else(text)
    }

    fn compare(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Number(a), Self::Number(b)) => a.total_cmp(b),
            (Self::Text(a), Self::Text(b)) => a.cmp(b),
            (Self::Number(_), Self::Text(_)) => Ordering::Less,
            (Self::Text(_), Self::Number(_)) => Ordering::Greater,
        }
    }
}

impl Server {
    pub(in crate::server) fn lane_watch(&self, arguments: LaneWatchArguments) -> Reply {
        let table = self.watch_table(&arguments)?;
        match arguments.csv {
            true => Ok(json!({"total": table.total, "csv": table.csv(arguments.start.unwrap_or(0) <= 0)})),
            false => as_text(&table),
        }
    }

    pub(in crate::server) fn watch_table(&self, arguments: &LaneWatchArguments) -> Result<Table> {
        if arguments.expressions.len() > MAX_EXPRESSIONS {
            return Err(format!("one request may watch {MAX_EXPRESSIONS} expressions at most").into());
        }
        let (inspector, at) = (self.session.inspect()?, self.frame(arguments.frame_id)?);
        let spread = match arguments.scope {
            WatchScope::Wave => Spread::Lanes,
            WatchScope::Group => Spread::Workgroup,
            WatchScope::Resident => Spread::Resident,
        };
        let waves = spread_waves(inspector, at.focus.thread, spread)?;
        if waves.iter().any(|wave| wave.work_item(Default::default()).is_none()) {
            return Err("the GPU does not tell this launch's work-item ids; $lanes(E) needs none".into());
        }
        let sweeps: Vec<_> = arguments.expressions.iter().map(|text| inspector.sweep(at, &parse(text)?)).collect();
        let key = arguments.sort.map(|index| sweeps.get(index).ok_or("`sort` names no expression")).transpose()?;
        let lanes = match key {
            Some(Ok(key)) => self.sorted_lanes(&waves, key, arguments.descending)?,
            _ => waves.iter().flat_map(|wave| lanes_of(wave)).collect(),
        };

        let column = |(text, sweep): (&String, &lanescope_engine::Result<Sweep>)| Column {
            expression: text.clone(),
            r#type: None,
            error: sweep.as_ref().err().map(ToString::to_string),
        };
        let mut table = Table {
            total: lanes.len(),
            function: inspector.frame(at)?.function.to_string(),
            position: lanes.iter().position(|lane| *lane == at.focus),
            columns: arguments.expressions.iter().zip(&sweeps).map(column).collect(),
            rows: Vec::new(),
        };
        let sweeps: Vec<_> = sweeps.iter().map(|sweep| sweep.as_ref().ok()).collect();
        let page = &lanes[bounded_page(arguments.start, arguments.count, lanes.len())];
        for lanes in page.chunk_by(|a, b| a.thread == b.thread) {
            self.add_rows(&mut table, &sweeps, lanes, Format { hex: arguments.hex })?;
        }
        Ok(table)
    }

    /// Lanes with no value come last in either direction, and equal ones stay in launch order.
    fn sorted_lanes(&self, waves: &[&Wave], key: &Sweep, descending: bool) -> Result<Vec<Focus>> {
        let (inspector, mut valued, mut missing) = (self.session.inspect()?, Vec::new(), Vec::new());
        for thread in waves.iter().map(|wave| Thread::gpu(wave.id)) {
            self.progress.check()?;
            let view = inspector.view(thread)?;
            for cell in key.over(thread)? {
                match SortKey::of(&view, &cell) {
                    Some(key) => valued.push((key, thread.lane(cell.lane))),
                    None => missing.push(thread.lane(cell.lane)),
                }
            }
        }
        valued.sort_by(|(a, _), (b, _)| if descending { b.compare(a) } else { a.compare(b) });
        Ok(valued.into_iter().map(|(_, lane)| lane).chain(missing).collect())
    }

    /// `lanes` are all of one wave.
    fn add_rows(&self, table: &mut Table, sweeps: &[Option<&Sweep>], lanes: &[Focus], format: Format) -> Result<()> {
        self.progress.check()?;
        let thread = lanes[0].thread;
        let view = self.session.inspect()?.view(thread)?;
        let columns = sweeps.iter().map(|sweep| sweep.map(|sweep| sweep.over(thread)).transpose());
        let columns: Vec<Option<Vec<Cell>>> = columns.collect::<Result<_, _>>()?;
        for (column, cells) in table.columns.iter_mut().zip(&columns).filter(|(column, _)| column.r#type.is_none()) {
            column.r#type = cells.iter().flatten().find_map(|cell| Some(cell.value.as_ref().ok()?.type_name()));
        }
        table.rows.extend(lanes.iter().map(|&Focus { lane, .. }| {
            let reading = |cells: &Vec<Cell>| Reading::of(&view, &cells[lane.index()], format);
            Row {
                thread_id: self.roster.id(thread),
                lane: lane.0,
                state: LaneState::of(view.wave, lane).name(),
                global: view.wave.work_item(lane).map(|item| item.global).unwrap_or_default().to_array(),
                cells: columns.iter().map(|cells| cells.as_ref().map(reading).unwrap_or_default()).collect(),
            }
        }));
        Ok(())
    }

    pub(in crate::server) fn set_lane_value(&mut self, arguments: SetLaneValueArguments) -> Reply {
        let origin = self.frame(arguments.frame_id)?;
        let focus = self.roster.thread(arguments.thread_id)?.lane(Lane(arguments.lane));
        let inspector = self.session.inspect()?;
        spread_waves(inspector, focus.thread, Spread::Lanes)?;
        let cells = inspector.sweep(origin, &parse(&arguments.expression)?)?.over(focus.thread)?;
        let cell = cells.into_iter().nth(focus.lane.index());
        let cell = cell.ok_or_else(|| format!("that wave has no lane {}", focus.lane))?;
        let value = cell.value.map_err(|why| format!("nothing was changed, because of lane {}: {why}", focus.lane))?;
        let slot = Slot { origin, focus, value, expression: None, is_copy: false };
        self.assign_and_answer(slot, &arguments.value, Format { hex: arguments.hex })
    }
}
