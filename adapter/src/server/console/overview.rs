//! The commands that show the whole GPU.

use std::collections::BTreeMap;

use lanescope_engine::eval::kernel_name;
use lanescope_engine::target::{Dim3, Progress};
use lanescope_engine::{Code, RuntimeCall, Side, Thread};

use super::table::table;
use super::{Call, Result, Server};
use crate::server::wave_table::{WaveRow, waiting_groups};

const MAX_ROWS: usize = 100;
const NO_GPU: &str = "No GPU is being debugged.";
const NO_WAVES: &str = "No waves are resident. Stop in a kernel to see some; /kernels shows what has run.";

pub fn devices(server: &mut Server, _: &Call) -> Result<String> {
    let Some(gpu) = server.session.gpu() else { return Ok(NO_GPU.to_owned()) };
    let rows = gpu.devices().into_iter().map(|device| {
        let widths: Vec<_> = device.widths.iter().map(u8::to_string).collect();
        vec![
            device.id.0.to_string(),
            gpu.pci_address(device.id).map_or(device.name.clone(), |address| format!("{} at {address}", device.name)),
            device.architecture,
            widths.join(", "),
            device.max_resident_waves.to_string(),
        ]
    });
    Ok(table(["device", "name", "architecture", "wave widths", "resident waves at most"], rows))
}

pub fn kernels(server: &mut Server, _: &Call) -> Result<String> {
    let Some(gpu) = server.session.gpu() else { return Ok(NO_GPU.to_owned()) };
    let inspector = server.session.inspect().ok();
    inspector.map(|inspector| inspector.all_waves()).transpose()?;
    let dispatches = gpu.dispatches();
    if dispatches.is_empty() {
        return Ok("No kernel has been launched.".to_owned());
    }
    let count = |count: Option<u64>| count.map_or_else(|| "?".to_owned(), |count| count.to_string());
    let row = |progress: &Progress| {
        let dispatch = &progress.dispatch;
        let site = inspector.and_then(|inspector| Some(inspector.place(&inspector.launch_site(dispatch)?)));
        let size = |text: String| if dispatch.has_geometry() { text } else { count(None) };
        vec![
            kernel_name(&dispatch.kernel),
            count(dispatch.known_ordinal()),
            size(dispatch.global_size.to_string()),
            size(dispatch.group_size.to_string()),
            size(dispatch.group_count().volume().to_string()),
            count(progress.finished),
            progress.resident.to_string(),
            count(waiting_groups(progress)),
            site.unwrap_or_default(),
        ]
    };
    let headings =
        ["kernel", "launch", "work-items", "group size", "groups", "finished", "resident", "waiting", "launched at"];
    Ok(table(headings, dispatches.iter().map(row)))
}

pub fn waves(server: &mut Server, call: &Call) -> Result<String> {
    let inspector = server.session.inspect()?;
    let (rows, resident) = (server.wave_rows(inspector, call.rest)?, inspector.waves(Side::Gpu)?.len());
    match (rows.len(), resident) {
        (_, 0) => return Ok(NO_WAVES.to_owned()),
        (0, _) => return Ok(format!("None of the {resident} resident waves matches.")),
        _ => {}
    }
    let focused = call.frame(server)?.focus.thread;
    let line = |row: &WaveRow| {
        vec![
            format!("{} {}", if row.thread() == focused { '*' } else { ' ' }, server.roster.id(row.thread())),
            format!("{} w{}", row.placement.group, row.placement.index),
            row.kernel.to_string(),
            format!("{:#01$x}", row.wave.active.0, usize::from(row.wave.width) / 4 + 2),
            row.place.to_string(),
            row.cause().to_owned(),
        ]
    };
    let mut text = table(["  thread", "wave", "kernel", "active", "at", "cause"], rows.iter().take(MAX_ROWS).map(line));
    if rows.len() > MAX_ROWS {
        text += &format!(
            "\n... and {} more. A filter narrows them, as in /waves diverged; /stacks sums them up.",
            rows.len() - MAX_ROWS
        );
    }
    Ok(text)
}

/// The work-items that share a stack from its outermost frame to here.
#[derive(Default)]
struct Branch {
    items: usize,
    lowest: Option<Dim3>,
    callees: BTreeMap<String, Branch>,
}

impl Branch {
    fn write(&self, indent: usize, lines: &mut Vec<String>) {
        let mut callees: Vec<_> = self.callees.iter().collect();
        callees.sort_by_key(|(_, branch)| std::cmp::Reverse(branch.items));
        for (frame, branch) in callees {
            let lowest = branch.lowest.unwrap_or_default();
            lines.push(format!("{:indent$}{frame}: {} work-items from {lowest}", "", branch.items));
            branch.write(indent + 2, lines);
        }
    }
}

pub fn stacks(server: &mut Server, _: &Call) -> Result<String> {
    let (inspector, mut root) = (server.session.inspect()?, Branch::default());
    for wave in inspector.all_waves()? {
        server.progress.check()?;
        for stack in inspector.stacks(Thread::gpu(wave.id), 1)? {
            let item = stack.lanes.lowest().and_then(|lane| wave.work_item(lane)).map(|item| item.global);
            let best = stack.frames.iter().map(|frame| frame.code).max().unwrap_or(Code::Bare);
            let mut branch = &mut root;
            for frame in stack.frames.iter().rev().filter(|frame| frame.code == best) {
                branch = branch.callees.entry(format!("{} at {}", frame.function, inspector.place(frame))).or_default();
                branch.items += stack.lanes.count();
                branch.lowest = branch.lowest.into_iter().chain(item).min();
            }
        }
    }
    let mut lines = Vec::new();
    root.write(0, &mut lines);
    Ok(if lines.is_empty() { NO_WAVES.to_owned() } else { lines.join("\n") })
}

pub fn shadow(server: &mut Server, call: &Call) -> Result<String> {
    let inspector = server.session.inspect()?;
    let rows = inspector.shadow_stack(call.frame(server)?.focus.thread)?.into_iter().enumerate();
    let rows = rows.map(|(depth, (pc, frame))| {
        vec![format!("#{depth}"), pc.to_string(), frame.function.to_string(), inspector.place(&frame)]
    });
    Ok(table(["", "returns to", "in", "at"], rows))
}

pub fn api(server: &mut Server, call: &Call) -> Result<String> {
    if let "on" | "off" = call.rest {
        server.session.set_tracing(Some(call.rest == "on"));
    }
    let count = match call.rest {
        _ if !server.session.is_tracing() => {
            return Ok("Runtime calls are not traced. `/api on` starts now, and `traceApi` at launch.".to_owned());
        }
        "on" => return Ok("Runtime calls are traced.".to_owned()),
        "off" => return Ok("Runtime calls are still traced, for the filter api/error.".to_owned()),
        "" => MAX_ROWS,
        count => count.parse().map_err(|_| call.usage())?,
    };
    let inspector = server.session.inspect().ok();
    let line = |call: &RuntimeCall| {
        inspector.map_or_else(|| call.to_string(), |at| format!("{call}  at {}", at.caller_place(call.return_to)))
    };
    Ok(server.session.trace(|trace| {
        let shown = trace.calls.len().min(count);
        let heading = format!("The last {shown} of {} runtime calls:", trace.total);
        let returned = trace.calls.iter().skip(trace.calls.len() - shown).map(line);
        let pending = trace.pending.values().map(|call| line(call) + ", not returned yet");
        [heading].into_iter().chain(returned).chain(pending).collect::<Vec<_>>().join("\n")
    }))
}

pub fn why(server: &mut Server, _: &Call) -> Result<String> {
    if !server.session.has_program() {
        return Err(lanescope_engine::Error::NoProgram.into());
    }
    let lines = server.session.explain_breakpoints();
    Ok(if lines.is_empty() {
        "No breakpoint is waiting to fire for the first time.".to_owned()
    } else {
        lines.join("\n")
    })
}
