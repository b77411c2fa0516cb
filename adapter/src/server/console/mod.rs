//! The commands of the debug console, which start with `/`.

mod doctor;
mod file;
mod focus;
mod lanes;
mod moves;
mod overview;
mod save;
mod table;
mod views;

use lanescope_engine::FrameRef;
use lanescope_engine::eval::Format;

use super::{Result, Server};
use crate::config::shorten;

struct Command {
    name: &'static str,
    arguments: &'static str,
    help: &'static str,
    run: fn(&mut Server, &Call) -> Result<String>,
}

/// One use of a command.
struct Call<'a> {
    command: &'static Command,
    /// What follows the name.
    rest: &'a str,
    frame_id: Option<i64>,
    format: Format,
}

const fn command(
    name: &'static str,
    arguments: &'static str,
    help: &'static str,
    run: fn(&mut Server, &Call) -> Result<String>,
) -> Command {
    Command { name, arguments, help, run }
}

static COMMANDS: &[Command] = &[
    command("/help", "", "This list", |_, _| Ok(help())),
    command("/devices", "", "The GPUs", overview::devices),
    command("/kernels", "", "Each dispatch, with its finished, resident and waiting groups", overview::kernels),
    command("/waves", "[FILTER]", "The resident waves, by kernel, place, group or cause", overview::waves),
    command("/stacks", "", "The call stacks of all waves, merged", overview::stacks),
    command("/lanes", "[EXPR...]", "A table of this wave's lanes, with its locals or these values", lanes::lanes),
    command(
        "/table",
        "[scope=group|resident] [sort=[-]N] [start=N] [csv=FILE] EXPR...",
        "Values in many waves, sorted by the Nth",
        views::table,
    ),
    command("/picture", "[columns=N] EXPR", "Shade an array, or $resident(E) as a heat map", views::picture),
    command("/apply", "RANGE EXPR", "Evaluate or assign in some lanes: all, active, 0-7 or 1,3", lanes::apply),
    command("/lane", "N", "Focus a lane of this wave", focus::lane),
    command("/focus", "X[,Y[,Z]] | group X,Y,Z local X,Y,Z", "Focus a work-item", focus::focus),
    command("/only", "X[,Y[,Z]] | off", "Let GPU breakpoints fire for one work-item alone", focus::only),
    command("/runto", "X[,Y[,Z]]", "Run until that work-item reaches this line", focus::run_to),
    command("/origin", "EXPR", "Name what last wrote a location, and go back to that write", moves::origin),
    command("/return", "[EXPR]", "Leave this host function at once", moves::force_return),
    command("/resume", "", "Let every thread run, in non-stop mode", moves::resume),
    command("/pin", "", "Keep this wave in the thread list, or let it go", focus::pin),
    command("/lock", "step|continue on|off", "Whether the other waves hold still", focus::lock),
    command("/save", "EXPR FILE", "Write an array to a .npy file, or raw to any other", save::save),
    command("/dump", "FILE", "Write a core dump of the GPU", save::dump),
    command("/shadow", "", "This host thread's shadow stack", overview::shadow),
    command("/api", "[COUNT | on | off]", "The latest calls of the GPU runtimes", overview::api),
    command("/doctor", "", "Check this machine and the program", doctor::doctor),
    command("/why", "", "Why breakpoints have not fired", overview::why),
];

pub fn names() -> impl Iterator<Item = &'static str> {
    COMMANDS.iter().map(|command| command.name)
}

fn help() -> String {
    let rows =
        COMMANDS.iter().map(|command| vec![format!("{} {}", command.name, command.arguments), command.help.to_owned()]);
    table::layout(rows)
        + "\nAnything else is an expression. $lanes(E), $workgroup(E) and $resident(E) give E in many lanes."
}

impl Call<'_> {
    fn usage(&self) -> super::Refusal {
        format!("write it as: {} {}", self.command.name, self.command.arguments).into()
    }

    fn frame(&self, server: &Server) -> Result<FrameRef> {
        server.frame(self.frame_id)
    }

    /// The frame, if it is a wave's.
    fn gpu_frame(&self, server: &Server) -> Result<FrameRef> {
        let at = self.frame(server)?;
        Ok(Some(at)
            .filter(|at| at.focus.thread.side == lanescope_engine::Side::Gpu)
            .ok_or(lanescope_engine::Error::NotOnGpu)?)
    }
}

impl Server {
    pub(super) fn run_command(&mut self, text: &str, frame_id: Option<i64>, format: Format) -> Result<String> {
        let (name, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
        let Some(command) = COMMANDS.iter().find(|command| command.name.eq_ignore_ascii_case(name)) else {
            let name = shorten(name);
            let nearest = names().find(|known| strsim::osa_distance(known, &name) == 1);
            let hint = nearest.map(|nearest| format!(" did you mean {nearest}?")).unwrap_or_default();
            return Err(format!("there is no command {name};{hint} /help lists them").into());
        };
        let call = Call { command, rest: rest.trim(), frame_id, format };
        if command.arguments.is_empty() && !call.rest.is_empty() {
            return Err(call.usage());
        }
        (command.run)(self, &call)
    }
}
