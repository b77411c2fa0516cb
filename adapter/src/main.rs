//! The `lanescope` executable: the command line, and the Debug Adapter Protocol around the engine.
//!
//! It must not know debug information formats or GPU vendors.

mod cli;
mod client;
mod config;
mod os;
mod print;
mod protocol;
mod transport;

use std::fs::File;
use std::path::Path;
use std::process::ExitCode;

use clap::Parser;
use tracing::Level;

use cli::{Cli, Command};

fn main() -> ExitCode {
    execute(Cli::parse()).unwrap_or_else(|error| {
        print::to_stderr(format_args!("lanescope: {error}\n"));
        ExitCode::FAILURE
    })
}

fn execute(cli: Cli) -> Result<ExitCode, String> {
    let log = cli.log.as_deref();
    start_logging(log)?;
    match cli.command {
        Command::Dap => serve().map(|()| ExitCode::SUCCESS).map_err(|error| error.to_string()),
        Command::Demo { .. } | Command::Run(_) | Command::Launcher { .. } => Err("not linked".into()),
        Command::Debug(args) => client::debug(args.target(), &args.commands, args.batch, log),
    }
}

fn serve() -> Result<(), transport::Error> {
    Ok(())
}

/// Standard output belongs to the protocol or to the program.
fn start_logging(path: Option<&Path>) -> Result<(), String> {
    let logger = tracing_subscriber::fmt().log_internal_errors(false);
    match path {
        Some(path) => {
            let file = File::options().create(true).append(true).open(path);
            let file = file.map_err(|error| format!("cannot write the log {}: {error}", path.display()))?;
            logger.with_max_level(Level::DEBUG).with_writer(file).init();
        }
        None => logger.with_max_level(Level::WARN).with_writer(std::io::stderr).init(),
    }
    Ok(())
}
