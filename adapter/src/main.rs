//! The `lanescope` executable: the command line, and the Debug Adapter Protocol around the engine.
//!
//! It must not know debug information formats or GPU vendors.

// Some shared code serves only the modules that need Linux.
#![cfg_attr(not(target_os = "linux"), allow(dead_code, unused_imports))]

mod cli;
mod client;
mod config;
mod executable;
mod init;
mod print;
mod protocol;
mod relay;
mod remote;
mod server;
mod transport;

// These need Linux. Elsewhere `unsupported` takes their place.
#[cfg(target_os = "linux")]
mod demo;
#[cfg(target_os = "linux")]
mod doctor;
#[cfg(target_os = "linux")]
mod listen;
#[cfg(target_os = "linux")]
mod mpi;
#[cfg(target_os = "linux")]
mod os;
#[cfg(target_os = "linux")]
mod run;
#[cfg(not(target_os = "linux"))]
mod unsupported;
#[cfg(not(target_os = "linux"))]
use unsupported::{demo, doctor, listen, mpi, os, run};

use std::fs::File;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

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
        Command::Dap { listen: Some(address), .. } => listen::listen(&address, log).map(|()| ExitCode::SUCCESS),
        Command::Init { editor } => init::configuration(editor).map(print::to_stdout).map(|()| ExitCode::SUCCESS),
        Command::Dap { listen: None, relayed } => serve(relayed.map(Duration::from_secs)),
        Command::Rank { connect: Some(socket), .. } => mpi::pipe_to(&socket).map(|()| ExitCode::SUCCESS),
        Command::Rank { plan, program, .. } => mpi::wrap(plan, &program, log),
        Command::Demo { dir } => demo::demo(&dir, log).map(|()| ExitCode::SUCCESS),
        Command::Run(args) => run::run(&args),
        Command::Doctor(args) => doctor::doctor(&args),
        Command::Patient => doctor::play_patient().map(|()| ExitCode::SUCCESS),
        Command::Launcher { path } => {
            match lanescope_engine::run_launcher(&path).map_err(|error| error.to_string())? {}
        }
        Command::Debug(args) => client::debug(args.target(), &args.commands, args.batch, log),
    }
}

/// The server is a child of the process that the client started. A client that kills that one thus leaves the server
/// time to take its traps out of an attached program, which nothing else could do before a thread ran into one.
fn serve(silence: Option<Duration>) -> Result<ExitCode, String> {
    match os::split().map_err(|error| format!("cannot start the server: {error}"))? {
        Some(status) => Ok(status.into()),
        None => relay::serve(silence).map(|()| ExitCode::SUCCESS).map_err(|error| error.to_string()),
    }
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
