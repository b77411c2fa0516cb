//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use lanescope_engine::target::FindingKind;
use serde_json::{Map, Value};

use crate::client::Target;
use crate::config::SIMD_WIDTHS;
use crate::init::Editor;
use crate::remote::Remote;
use crate::transport::Address;

/// A GPU debugger for every editor
///
/// With no GPU, OpenCL, SYCL and OpenMP programs run on a built-in one. `lanescope demo` shows how.
#[derive(Parser)]
#[command(name = "lanescope", version)]
pub struct Cli {
    /// Append a detailed log, with every protocol message, to this file
    #[arg(long, global = true, value_name = "FILE")]
    pub log: Option<PathBuf>,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Serve the Debug Adapter Protocol on standard input and output, for an editor
    Dap {
        /// Serve 127.0.0.1:PORT or unix:PATH instead, to this user only. Port 0 takes a free one
        #[arg(long, value_name = "ADDRESS")]
        listen: Option<Address>,
        /// Serve a relay on another machine, and end when it is silent for this long
        #[arg(long, hide = true, value_name = "SECONDS", conflicts_with = "listen")]
        relayed: Option<u64>,
    },
    /// Write a small OpenCL project, stop in its kernel, and show its waves and lanes
    Demo {
        /// The folder for the project
        #[arg(default_value = "lanescope-demo")]
        dir: PathBuf,
    },
    /// Debug a program in the terminal
    Debug(DebugArgs),
    /// Run a program on the built-in GPU with no debugger; exit with its status, or 86 after a finding
    Run(RunArgs),
    /// Run one rank of an MPI job that is being debugged. Write it before the program, where a script starts the job
    Rank {
        /// What the job asks of its ranks
        #[arg(long, hide = true)]
        plan: Option<String>,
        /// Join the standard streams to a rank that waits on this node
        #[arg(long, hide = true, value_name = "SOCKET")]
        connect: Option<String>,
        /// The program and its arguments
        #[arg(value_name = "PROGRAM", trailing_var_arg = true, required_unless_present = "connect")]
        program: Vec<OsString>,
    },
    /// Check this machine, and a program, for what stands in the way of debugging; exit with 1 if something does
    Doctor(DoctorArgs),
    /// Be the OpenCL program that `doctor` debugs
    #[command(hide = true)]
    Patient,
    /// Print an editor's configuration
    Init { editor: Editor },
    /// Become the program to debug, in the terminal that an editor opened for it
    #[command(hide = true)]
    Launcher { path: PathBuf },
}

#[derive(Args)]
pub struct DebugArgs {
    /// Run this command first; may be repeated
    #[arg(long = "ex", value_name = "CMD")]
    pub commands: Vec<String>,
    /// Leave after the --ex commands, with status 1 if one failed
    #[arg(long)]
    pub batch: bool,
    /// Give a launch key, as in simdWidth=32 or env.NAME=value; may be repeated
    #[arg(long = "set", value_name = "KEY=VALUE", value_parser = setting)]
    settings: Vec<(String, Value)>,
    /// Open a core file
    #[arg(long, value_name = "FILE", conflicts_with = "pid")]
    core: Option<String>,
    /// Attach to a running process
    #[arg(long, value_name = "N")]
    pid: Option<u32>,
    /// The program and its arguments
    #[arg(value_name = "PROGRAM", trailing_var_arg = true, required_unless_present_any = ["core", "pid", "settings"])]
    program: Vec<String>,
}

#[derive(Args)]
pub struct RunArgs {
    /// Checks to make, separated by commas: race, uninitialized, nan or all. fault and barrier are always made
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = check)]
    pub check: Vec<&'static [FindingKind]>,
    /// Also write the findings to this file, as JSON
    #[arg(long, value_name = "FILE")]
    pub json: Option<PathBuf>,
    /// Lanes in a wave: 8, 16, 32 or 64 [default: the kernel's own, else 16]
    #[arg(long, value_name = "N", value_parser = simd_width)]
    pub simd_width: Option<u8>,
    /// The program and its arguments
    #[arg(value_name = "PROGRAM", trailing_var_arg = true, required = true)]
    pub program: Vec<OsString>,
}

#[derive(Args)]
pub struct DoctorArgs {
    /// Print the findings as JSON
    #[arg(long)]
    pub json: bool,
    /// Check HOST instead, through ssh. PROGRAM is then a path there
    #[arg(long, value_name = "HOST", value_parser = Remote::new)]
    pub remote: Option<Remote>,
    /// A program to check too. It is not run
    pub program: Option<PathBuf>,
}

impl DebugArgs {
    pub fn target(&self) -> Target {
        let mut keys = Map::new();
        for (key, value) in &self.settings {
            let (key, member) = key.split_once('.').map_or((key.as_str(), None), |(key, member)| (key, Some(member)));
            match (keys.entry(key).or_insert(Value::Null), member) {
                (Value::Object(object), Some(member)) => drop(object.insert(member.to_owned(), value.clone())),
                (slot, Some(member)) => *slot = serde_json::json!({member: value}),
                (slot, None) => *slot = value.clone(),
            }
        }
        if let Some((program, args)) = self.program.split_first() {
            keys.insert("program".to_owned(), program.as_str().into());
            keys.extend((!args.is_empty()).then(|| ("args".to_owned(), args.into())));
        }
        keys.extend(self.core.as_deref().map(|core| ("coreFile".to_owned(), core.into())));
        if let Some(pid) = self.pid {
            keys.extend([("pid".to_owned(), pid.into()), ("stopOnEntry".to_owned(), true.into())]);
        }
        Target { keys }
    }
}

/// The server reads numbers and booleans from strings, so only a whole key's list or object is parsed here.
fn setting(text: &str) -> Result<(String, Value), String> {
    let (key, value) = text.split_once('=').filter(|(key, _)| !key.is_empty()).ok_or("write it as KEY=VALUE")?;
    let value = match value.starts_with(['{', '[']) && !key.contains('.') {
        true => serde_json::from_str(value).map_err(|error| format!("the value is not valid JSON: {error}"))?,
        false => value.into(),
    };
    Ok((key.to_owned(), value))
}

fn check(name: &str) -> Result<&'static [FindingKind], &'static str> {
    use FindingKind::{Nan, Race, Uninitialized};
    match name.trim() {
        "fault" | "barrier" => Ok(&[]),
        "race" => Ok(&[Race]),
        "uninitialized" => Ok(&[Uninitialized]),
        "nan" => Ok(&[Nan]),
        "all" => Ok(&[Race, Uninitialized, Nan]),
        _ => Err("the checks are fault, barrier, race, uninitialized, nan and all"),
    }
}

fn simd_width(text: &str) -> Result<u8, &'static str> {
    text.parse().ok().filter(|width| SIMD_WIDTHS.contains(width)).ok_or("a wave has 8, 16, 32 or 64 lanes")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn keys(line: &str) -> Value {
        match Cli::try_parse_from(line.split(' ')).unwrap().command {
            Command::Debug(args) => args.target().keys.into(),
            _ => panic!("{line} is not a debug command"),
        }
    }

    #[test]
    fn settings_become_launch_keys() {
        assert_eq!(
            keys(r#"lanescope debug --set simdWidth=8 --set env={"A":null} --set env.B=[x=1 -- app --batch"#),
            json!({"simdWidth": "8", "env": {"A": null, "B": "[x=1"}, "program": "app", "args": ["--batch"]})
        );
    }

    #[test]
    fn options_after_the_program_are_its_own() {
        assert_eq!(keys("lanescope debug app --log x"), json!({"program": "app", "args": ["--log", "x"]}));
    }
}
