//! The commands that choose which work-item is shown, stopped or moved.

use lanescope_engine::target::{Dim3, Lane};
use lanescope_engine::{Focus, Residence, Side, Thread};

use super::{Call, Result, Server};
use crate::server::custom::ids;
use crate::server::threads::wave_name;

/// Takes ids as they are printed, too: `(1, 2, 0)`.
fn parse_ids(call: &Call, text: &str) -> Result<Dim3> {
    let words = text.split(|c: char| c.is_whitespace() || "(),[]".contains(c)).filter(|word| !word.is_empty());
    let numbers: Vec<u64> = words.map(str::parse).collect::<Result<_, _>>().map_err(|_| call.usage())?;
    ids(&numbers).map_err(|_| call.usage())
}

impl Server {
    /// A work-item of the dispatch that `near` belongs to, or why it cannot be shown.
    pub(in crate::server) fn resident_item(&self, near: Thread, item: Dim3) -> Result<Focus> {
        let inspector = self.session.inspect()?;
        let Dim3 { x, y, z } = item;
        let why = match inspector.find_item(&*inspector.dispatch_near(near)?, item)? {
            Residence::Resident(focus) => return Ok(focus),
            Residence::Waiting => format!("is waiting to start; /runto {x},{y},{z} runs until it reaches this line"),
            Residence::Finished => format!("has finished; after /only {x},{y},{z} it stops in the next launch or run"),
            Residence::Absent => {
                "is not resident, and this GPU does not tell whether it is waiting or finished".to_owned()
            }
        };
        Err(format!("work-item {item} {why}").into())
    }
}

fn move_to(server: &mut Server, shown: Focus, focus: Focus) -> Result<String> {
    server.move_focus(shown, focus)?;
    let is_active = server.session.inspect()?.wave(focus.thread)?.active.contains(focus.lane);
    let state = if is_active { "" } else { ". It is inactive, and is shown where it waits" };
    Ok(format!("Focused {}{state}.", server.describe_focus(focus)))
}

pub fn lane(server: &mut Server, call: &Call) -> Result<String> {
    let shown = call.gpu_frame(server)?.focus;
    move_to(server, shown, shown.thread.lane(Lane(call.rest.parse().map_err(|_| call.usage())?)))
}

pub fn focus(server: &mut Server, call: &Call) -> Result<String> {
    let shown = call.frame(server)?.focus;
    if call.rest.is_empty() {
        return Ok(format!("The focus is on {}.", server.describe_focus(shown)));
    }
    let item = match call.rest.strip_prefix("group") {
        Some(rest) => {
            let (group, local) = rest.split_once("local").unwrap_or((rest, "0"));
            let (group, local) = (parse_ids(call, group)?, parse_ids(call, local)?);
            let dispatch = server.session.inspect()?.dispatch_near(shown.thread)?;
            if !dispatch.group_count().holds(group) || !dispatch.size_of_group(group).holds(local) {
                let (count, size) = (dispatch.group_count(), dispatch.group_size);
                return Err(format!("there is no such work-item; the launch has {count} groups of {size}").into());
            }
            dispatch.global_id(group, local)
        }
        None => parse_ids(call, call.rest)?,
    };
    let focus = server.resident_item(shown.thread, item)?;
    move_to(server, shown, focus)
}

fn has_hit(server: &Server, item: Dim3) -> bool {
    let waves = server.session.inspect().and_then(|inspector| inspector.waves(Side::Gpu)).unwrap_or_default();
    waves.iter().any(|wave| wave.lane_of(item).is_some_and(|lane| wave.hit().contains(lane)))
}

pub fn only(server: &mut Server, call: &Call) -> Result<String> {
    match call.rest {
        "" => {}
        "off" => server.session.set_only(None),
        text => server.session.set_only(Some(parse_ids(call, text)?)),
    }
    Ok(match server.session.only() {
        Some(item) if has_hit(server, item) => {
            format!(
                "GPU breakpoints fire only for work-item {item}. It is at one now; /focus shows it, and continuing passes it."
            )
        }
        Some(item) => format!("GPU breakpoints fire only for work-item {item}."),
        None => "GPU breakpoints fire for every work-item.".to_owned(),
    })
}

pub fn run_to(server: &mut Server, call: &Call) -> Result<String> {
    let (at, item) = (call.gpu_frame(server)?, parse_ids(call, call.rest)?);
    let inspector = server.session.inspect()?;
    let place = inspector.place(&inspector.frame(at)?);
    server.session.run_to(at, item)?;
    server.announce_resume(at.focus.thread, false);
    Ok(format!("Running until work-item {item} reaches {place}."))
}

pub fn pin(server: &mut Server, call: &Call) -> Result<String> {
    let thread = call.gpu_frame(server)?.focus.thread;
    let name = wave_name(server.session.inspect()?.wave(thread)?);
    let was_pinned = server.roster.pinned.remove(&thread);
    server.roster.pinned.extend((!was_pinned).then_some(thread));
    Ok(if was_pinned {
        format!("{name} is no longer pinned.")
    } else {
        format!("{name} stays in the thread list while it lives.")
    })
}

pub fn lock(server: &mut Server, call: &Call) -> Result<String> {
    let mut locking = server.session.locking();
    match *call.rest.split_whitespace().collect::<Vec<_>>() {
        [] => {}
        ["step", state @ ("on" | "off")] => locking.on_step = state == "on",
        ["continue", state @ ("on" | "off")] => locking.on_continue = state == "on",
        _ => return Err(call.usage()),
    }
    server.session.set_locking(locking);
    let moves = |is_locked| if is_locked { "one wave" } else { "every wave" };
    Ok(format!("A step moves {}, and continue moves {}.", moves(locking.on_step), moves(locking.on_continue)))
}
