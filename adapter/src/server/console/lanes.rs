//! The commands that show or change values in the lanes of one wave.

use lanescope_engine::eval::{Expression, Format, parse};
use lanescope_engine::target::{Lane, LaneMask, Wave};
use lanescope_engine::{Cell, FrameRef, LaneState};

use super::table::table;
use super::{Call, Result, Server};
use crate::server::variables::cell_text;

const MAX_CELL_CHARS: usize = 40;
const MAX_COLUMNS: usize = 16;

pub fn lanes(server: &mut Server, call: &Call) -> Result<String> {
    let (inspector, at) = (server.session.inspect()?, call.gpu_frame(server)?);
    let columns = if call.rest.is_empty() {
        let view = inspector.view(at.focus.thread)?;
        let is_number = |cells: &[Cell]| {
            cells.iter().flat_map(|cell| &cell.value).any(|value| value.number(&view.reader()).is_some())
        };
        let locals =
            inspector.locals_across(at)?.into_iter().filter(|(local, cells)| !local.shadowed && is_number(cells));
        locals.map(|(local, cells)| (local.name, cells)).take(MAX_COLUMNS).collect()
    } else {
        expressions(call.rest)?.iter().map(|expression| column(server, at, expression)).collect::<Result<Vec<_>>>()?
    };
    lane_table(server, at, LaneMask(u64::MAX), &columns, call.format)
}

fn column(server: &Server, at: FrameRef, expression: &Expression) -> Result<(String, Vec<Cell>)> {
    Ok((expression.to_string(), server.session.inspect()?.sweep(at, expression)?.over(at.focus.thread)?))
}

/// Each expression is the longest run of words that parses, so `a + 1 b` is two. Commas also part them.
pub(super) fn expressions(text: &str) -> Result<Vec<Expression>> {
    let (mut rest, mut found) = (text, Vec::new());
    while !rest.is_empty() {
        if found.len() == MAX_COLUMNS {
            return Err(format!("a table takes {MAX_COLUMNS} expressions at most").into());
        }
        let whole = parse(rest).err();
        let ends = rest.match_indices([' ', ',']).map(|(end, _)| end).take(256).chain([rest.len()]);
        let longest = ends.filter_map(|end| Some((parse(&rest[..end]).ok()?, end))).last();
        let Some((expression, end)) = longest else {
            return Err(whole.map(|error| error.to_string()).unwrap_or_default().into());
        };
        found.push(expression);
        rest = rest[end..].trim_start_matches([' ', ',']);
    }
    Ok(found)
}

fn lane_table(
    server: &Server,
    at: FrameRef,
    lanes: LaneMask,
    columns: &[(String, Vec<Cell>)],
    format: Format,
) -> Result<String> {
    let view = server.session.inspect()?.view(at.focus.thread)?;
    let row = |lane: Lane| {
        let mut row = vec![
            format!("{} {lane}", if lane == at.focus.lane { '*' } else { ' ' }),
            LaneState::of(view.wave, lane).name().to_owned(),
            view.wave.work_item(lane).map(|item| item.global.to_string()).unwrap_or_default(),
        ];
        row.extend(columns.iter().map(|(_, cells)| {
            let text = cell_text(&view, &cells[lane.index()], format);
            let cut = text.char_indices().nth(MAX_CELL_CHARS).filter(|_| columns.len() > 1);
            cut.map_or_else(|| text.clone(), |(end, _)| format!("{}...", &text[..end]))
        }));
        row
    };
    let headings = ["  lane", "state", "global"].into_iter().chain(columns.iter().map(|(name, _)| name.as_str()));
    Ok(table(headings, (lanes & view.wave.occupied()).iter().map(row)))
}

pub fn apply(server: &mut Server, call: &Call) -> Result<String> {
    let (inspector, at) = (server.session.inspect()?, call.gpu_frame(server)?);
    let (range, text) = call.rest.split_once(char::is_whitespace).ok_or_else(|| call.usage())?;
    let view = inspector.view(at.focus.thread)?;
    let (lanes, expression) = (lane_range(range, view.wave)?, parse(text)?);
    let Some((target, source)) = expression.assignment() else {
        return lane_table(server, at, lanes, &[column(server, at, &expression)?], call.format);
    };
    // All lanes are worked out before any is written, so that a mistake changes nothing.
    let ((_, targets), (_, sources)) = (column(server, at, &target)?, column(server, at, &source)?);
    let plan = |lane: Lane| match (&targets[lane.index()].value, &sources[lane.index()].value) {
        (Ok(target), Ok(source)) => target.assign(&view.reader(), source).map_err(|error| error.to_string()),
        (Err(why), _) | (_, Err(why)) => Err(why.clone()),
    };
    let planned = lanes.iter().map(|lane| {
        Ok((lane, plan(lane).map_err(|why| format!("nothing was changed, because of lane {lane}: {why}"))?))
    });
    for (lane, writes) in planned.collect::<Result<Vec<_>>>()? {
        server.session.write(at.focus.thread.lane(lane), &writes)?;
    }
    server.invalidate(&["variables"]);
    lane_table(server, at, lanes, &[column(server, at, &target)?], call.format)
}

fn lane_range(text: &str, wave: &Wave) -> Result<LaneMask> {
    let count = wave.occupied().count();
    let part = |part: &str| {
        let (first, last) = part.split_once("..").or_else(|| part.split_once('-')).unwrap_or((part, part));
        let (first, last): (usize, usize) = (first.parse().ok()?, last.parse().ok()?);
        (first <= last && last < count).then(|| LaneMask::below(last + 1) - LaneMask::below(first))
    };
    let lanes = match text {
        "all" | "*" => Some(wave.live),
        "active" => Some(wave.active),
        _ => text.split(',').try_fold(LaneMask::NONE, |lanes, text| Some(lanes | part(text)?)),
    };
    Ok(lanes.ok_or_else(|| {
        format!("a range is all, active, or lanes from 0 to {}, as in 0-7 or 1,3", count.saturating_sub(1))
    })?)
}
