//! `lanescope/waves`: a page of the resident waves, filtered, sorted and grouped.

use std::collections::HashMap;
use std::rc::Rc;

use lanescope_engine::Side;
use lanescope_engine::target::{Dim3, Placement};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{as_text, bounded_page, mask};
use crate::protocol::encode;
use crate::server::wave_table::WaveRow;
use crate::server::{Reply, Server};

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
    locate: Option<i64>,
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
    fn order<'a>(self, row: &'a WaveRow) -> (&'a str, u64, Dim3) {
        match self {
            Self::Kernel => (&row.kernel, 0, Dim3::default()),
            Self::Group => ("", row.placement.dispatch.id.0, row.placement.group),
            Self::Location => match (row.place.rsplit_once(':'), &row.frame.point) {
                (Some((file, _)), Some(point)) => (file, point.line.into(), Dim3::default()),
                _ => (&row.place, 0, Dim3::default()),
            },
            // A wave with a cause is the one that the user looks for.
            Self::Cause if row.cause().is_empty() => ("~", 0, Dim3::default()),
            Self::Cause => (row.cause(), 0, Dim3::default()),
            Self::ActiveLanes => ("", row.wave.active.count() as u64, Dim3::default()),
        }
    }

    fn label(self, row: &WaveRow) -> String {
        match self {
            Self::Kernel => row.kernel.to_string(),
            Self::Group => format!("{} {}", row.placement.group, row.kernel),
            Self::Location => row.place.to_string(),
            Self::Cause if row.cause().is_empty() => "halted".to_owned(),
            Self::Cause => row.cause().to_owned(),
            Self::ActiveLanes => format!("{} active", row.wave.active.count()),
        }
    }

    fn sort(self, rows: &mut [&WaveRow]) {
        rows.sort_by_cached_key(|row| self.order(row));
    }
}

#[derive(Serialize)]
struct Page<'a> {
    total: usize,
    resident: usize,
    waves: Vec<Described<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    groups: Option<Vec<Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    position: Option<usize>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Described<'a> {
    thread_id: i64,
    name: String,
    device: u32,
    dispatch: u64,
    kernel: &'a str,
    group: [u64; 3],
    index: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    slot: Option<String>,
    function: &'a str,
    location: &'a str,
    pc: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<&'a Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cause: Option<&'static str>,
    width: u8,
    lanes: usize,
    live: String,
    active: String,
    hit: String,
    lane: u8,
    focused: bool,
    pinned: bool,
}

impl Server {
    pub(in crate::server) fn waves(&self, arguments: WavesArguments) -> Reply {
        let inspector = self.session.inspect()?;
        let rows = self.wave_rows(inspector, &arguments.filter)?;
        let mut rows: Vec<&WaveRow> = rows.iter().collect();
        arguments.sort.into_iter().for_each(|key| key.sort(&mut rows));
        if arguments.descending {
            rows.reverse();
        }
        arguments.group_by.into_iter().for_each(|key| key.sort(&mut rows));
        let wanted = bounded_page(arguments.start, arguments.count, rows.len());
        let groups = arguments.group_by.filter(|_| wanted.start == 0).map(|key| {
            let mut start = 0;
            let group = |rows: &[&WaveRow]| {
                start += rows.len();
                json!({"label": key.label(rows[0]), "start": start - rows.len(), "count": rows.len()})
            };
            rows.chunk_by(|a, b| key.order(a) == key.order(b)).map(group).collect::<Vec<_>>()
        });
        let sought = arguments.locate.and_then(|id| self.roster.thread(id).ok());
        let position = rows.iter().position(|row| Some(row.thread()) == sought);
        let focused = self.session.focused_thread().ok();
        let mut sources = HashMap::new();
        for (frame, point) in
            rows[wanted.clone()].iter().filter_map(|row| Some((Rc::as_ptr(&row.frame), row.frame.point.as_ref()?)))
        {
            sources.entry(frame).or_insert_with(|| encode(self.dap_source(&point.source)));
        }
        let waves = rows[wanted].iter().map(|row| {
            let (wave, Placement { dispatch, group, index }) = (row.wave, row.placement);
            Described {
                thread_id: self.roster.id(row.thread()),
                name: format!("{group} w{index} GPU {}", row.kernel),
                device: dispatch.device.0,
                dispatch: dispatch.id.0,
                kernel: &row.kernel,
                group: group.to_array(),
                index: *index,
                slot: inspector.gpu().and_then(|gpu| gpu.wave_slot(wave.id)),
                function: &row.frame.function,
                location: &row.place,
                pc: wave.pc.to_string(),
                source: sources.get(&Rc::as_ptr(&row.frame)),
                line: row.frame.point.as_ref().map(|point| self.dap_line(point.line)),
                cause: Some(row.cause()).filter(|cause| !cause.is_empty()),
                width: wave.width,
                lanes: wave.occupied().count(),
                live: mask(wave.live),
                active: mask(wave.active),
                hit: mask(wave.hit()),
                lane: inspector.focus(row.thread()).map_or(0, |focus| focus.lane.0),
                focused: focused == Some(row.thread()),
                pinned: self.roster.pinned.contains(&row.thread()),
            }
        });
        let resident = inspector.waves(Side::Gpu)?.len();
        as_text(&Page { total: rows.len(), resident, waves: waves.collect(), groups, position })
    }
}
