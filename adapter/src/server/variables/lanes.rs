//! The parts of the tree that show many lanes. Lanes are named `[n]`, which editors that sort keep in order.

use std::rc::Rc;

use lanescope_engine::eval::{Expression, Format, Spread, summarise};
use lanescope_engine::target::{Lane, RegisterInfo, Wave, WaveId};
use lanescope_engine::{Cell, Error, FrameRef, Inspector, LaneState, Side, Thread, View};

use super::scopes::local_name;
use super::values::{FAN_OUT, split};
use super::{Content, Item, Node, Result, Slot};

pub fn lanes(inspector: Inspector, at: FrameRef) -> Result<Vec<Item>> {
    let wave = inspector.wave(at.focus.thread)?;
    let row = |lane: Lane| {
        let (state, focus) = (LaneState::of(wave, lane), at.focus.thread.lane(lane));
        let ids = wave.work_item(lane).map(|item| format!(", global {}, local {}", item.global, item.local));
        let mut text = format!("{}{}", state.name(), ids.unwrap_or_default());
        if !wave.live.contains(lane) {
            return Ok(Item::text(format!("[{lane}]"), text, None));
        }
        let stack = inspector.stack(focus, 1)?;
        let own_depth = stack.telling_depth();
        let same = inspector.same_frame(at, focus)?;
        if let Some(frame) = stack.frames.get(own_depth) {
            text += &match (same, state) {
                (None, _) => format!(", outside this frame, in {} at {}", frame.function, inspector.place(frame)),
                (_, LaneState::Inactive) => format!(", at {}", inspector.place(frame)),
                _ => String::new(),
            };
        }
        let frame = same.unwrap_or(FrameRef { focus, depth: own_depth });
        Ok(Item::text(format!("[{lane}]"), text, Some(Node::Locals(frame, false))))
    };
    wave.occupied().iter().map(row).collect()
}

pub fn across(inspector: Inspector, at: FrameRef, show_shadowed: bool, format: Format) -> Result<Vec<Item>> {
    let view = inspector.view(at.focus.thread)?;
    let rows = inspector.locals_across(at)?.into_iter().filter(|(local, _)| show_shadowed || !local.shadowed);
    Ok(rows.map(|(local, cells)| summary_item(local_name(&local), &view, at, cells, format)).collect())
}

fn summary_item(name: String, view: &View, at: FrameRef, cells: Vec<Cell>, format: Format) -> Item {
    let number = |cell: &Cell| cell.value.as_ref().ok()?.number(&view.reader());
    let entries: Vec<_> = cells.iter().map(|cell| (cell.lane, cell_text(view, cell, format), number(cell))).collect();
    Item::text(name, summarise(&entries), Some(Node::Cells(at, cells.into())))
}

pub fn cell_text(view: &View, cell: &Cell, format: Format) -> String {
    cell.value.as_ref().map_or_else(|why| format!("<{why}>"), |value| value.summary(&view.reader(), format))
}

fn cell_item(name: String, origin: FrameRef, thread: Thread, cell: &Cell) -> Item {
    let suffix = if cell.state == LaneState::Inactive { " (inactive)" } else { "" };
    let content = match cell.value.clone() {
        Ok(value) => Content::Value(
            Slot { origin, focus: thread.lane(cell.lane), value, expression: None, is_copy: false },
            suffix,
        ),
        Err(why) => Content::Text(format!("<{why}>{suffix}"), None),
    };
    Item { name, content }
}

pub fn cells(at: FrameRef, cells: &[Cell]) -> Vec<Item> {
    cells.iter().map(|cell| cell_item(format!("[{}]", cell.lane), at, at.focus.thread, cell)).collect()
}

pub fn register(inspector: Inspector, at: FrameRef, info: &RegisterInfo) -> Result<Vec<Item>> {
    let wave = inspector.wave(at.focus.thread)?;
    let cell = |lane| {
        let value = inspector.register(at, info, lane).map_err(|error| error.to_string());
        Cell { lane, state: LaneState::of(wave, lane), item: None, value }
    };
    Ok(cells(at, &wave.occupied().iter().map(cell).collect::<Vec<_>>()))
}

/// The waves that `$lanes`, `$workgroup` or `$resident` covers, as seen from a thread.
pub fn spread_waves<'a>(inspector: Inspector<'a>, thread: Thread, spread: Spread) -> Result<Vec<&'a Wave>> {
    match spread {
        _ if thread.side != Side::Gpu => Err(Error::NotOnGpu.into()),
        Spread::Lanes => Ok(vec![inspector.wave(thread)?]),
        Spread::Workgroup => Ok(inspector.group_of(thread)?),
        Spread::Resident => Ok(inspector.all_waves()?.iter().collect()),
    }
}

/// The value of `$lanes(E)` and its kin. Only the pages of the larger two that are opened are read.
pub fn spread_item(
    inspector: Inspector,
    at: FrameRef,
    spread: Spread,
    expression: &Expression,
    format: Format,
) -> Result<Item> {
    let waves = spread_waves(inspector, at.focus.thread, spread)?;
    let sweep = inspector.sweep(at, expression)?;
    if spread == Spread::Lanes {
        return Ok(summary_item(
            String::new(),
            &inspector.view(at.focus.thread)?,
            at,
            sweep.over(at.focus.thread)?,
            format,
        ));
    }
    let items: usize = waves.iter().map(|wave| wave.occupied().count()).sum();
    let node = Node::Items(at, expression.clone(), waves.iter().map(|wave| wave.id).collect());
    Ok(Item::text("", format!("{items} work-items in {} waves", waves.len()), Some(node)))
}

pub fn items(inspector: Inspector, at: FrameRef, expression: &Expression, waves: &Rc<[WaveId]>) -> Result<Vec<Item>> {
    let own = inspector.dispatch_near(at.focus.thread)?;
    let label = |wave: &Wave, lane: Option<Lane>| {
        let (Some(placement), Some(item)) = (&wave.placement, lane.and_then(|lane| wave.work_item(lane))) else {
            return format!("lane {} of {}", lane.unwrap_or_default(), crate::server::threads::wave_name(wave));
        };
        let id = if placement.dispatch.dimensions == 1 { item.global.x.to_string() } else { item.global.to_string() };
        if placement.dispatch.id == own.id { id } else { format!("{id} of dispatch {}", placement.dispatch.id.0) }
    };
    let leaf = FAN_OUT / u64::from(inspector.wave(at.focus.thread)?.width.max(1));
    if let Some(parts) = split(0..waves.len() as u64, leaf) {
        let page = |part: std::ops::Range<u64>| {
            let part = &waves[part.start as usize..part.end as usize];
            let (first, last) =
                (inspector.wave(Thread::gpu(part[0]))?, inspector.wave(Thread::gpu(part[part.len() - 1]))?);
            let name = format!("[{}..{}]", label(first, Some(Lane(0))), label(last, last.occupied().iter().last()));
            Ok(Item::text(name, "", Some(Node::Items(at, expression.clone(), part.into()))))
        };
        return parts.map(page).collect();
    }
    let (sweep, mut items) = (inspector.sweep(at, expression)?, Vec::new());
    for thread in waves.iter().copied().map(Thread::gpu) {
        let wave = inspector.wave(thread)?;
        let item = |cell: &Cell| cell_item(format!("[{}]", label(wave, Some(cell.lane))), at, thread, cell);
        items.extend(sweep.over(thread)?.iter().map(item));
    }
    Ok(items)
}
