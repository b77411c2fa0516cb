//! The arguments of `launch` and `attach`: checked, given their defaults and resolved against this machine.

mod env_file;
mod keys;
pub mod mpi;
mod paths;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use lanescope_engine::{GpuChoice, Locking, Options, SignalAction};
use serde_json::Value;

pub use keys::{Key, Keys, is_given, shorten};
pub use paths::{current_folder, find_program, users_path};

pub type Environment = BTreeMap<OsString, OsString>;

pub const SIMD_WIDTHS: [u8; 4] = [8, 16, 32, 64];
const DEFAULT_HISTORY_MIB: u32 = 512;
const DEFAULT_MAX_GPU_THREADS: usize = 256;

#[derive(Clone, Debug)]
pub struct LaunchConfig {
    pub target: Target,
    pub args: Vec<String>,
    /// An existing folder, by its absolute path.
    pub cwd: PathBuf,
    /// The program's whole environment: ours, then `envFile`, then `env`.
    pub env: Environment,
    pub console: Console,
    /// `usize::MAX` where the user asked for all.
    pub max_gpu_threads: usize,
    pub show_shadowed: bool,
    pub options: Options,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    /// An executable file, by its absolute path. Links are kept, since programs look at the name that they run under.
    Program(PathBuf),
    Process(u32),
    /// With the executable, if it was named.
    Dumps(Vec<PathBuf>, Option<PathBuf>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    Launch,
    Attach,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Console {
    #[default]
    Internal,
    IntegratedTerminal,
    ExternalTerminal,
}

const CONSOLES: [(&str, Console); 3] = [
    ("internalConsole", Console::Internal),
    ("integratedTerminal", Console::IntegratedTerminal),
    ("externalTerminal", Console::ExternalTerminal),
];
const GPUS: [(&str, GpuChoice); 4] = [
    ("auto", GpuChoice::Auto),
    ("builtin", GpuChoice::Builtin),
    ("hardware", GpuChoice::Hardware),
    ("none", GpuChoice::None),
];

impl LaunchConfig {
    /// Also returns warnings for the console, one line each.
    pub fn from_json(request: Request, arguments: &Value) -> Result<(Self, Vec<String>), String> {
        Self::resolve(request, arguments, &current_folder(), std::env::vars_os().collect())
    }

    fn resolve(
        request: Request,
        arguments: &Value,
        here: &Path,
        inherited: Environment,
    ) -> Result<(Self, Vec<String>), String> {
        let mut keys = Keys::new(arguments)?;
        let cwd = keys.read("cwd", |key| paths::find_folder(&key.text()?, here, &inherited))?;
        let cwd = cwd.unwrap_or_else(|| here.to_owned());
        let env = environment(&mut keys, &cwd, inherited)?;
        let options = options(&mut keys, &cwd, &env)?;
        let config = Self {
            target: target(request, &mut keys, &cwd, &env)?,
            args: keys.read("args", Key::words)?.unwrap_or_default(),
            console: keys.read("console", |key| key.choice(&CONSOLES))?.unwrap_or_default(),
            max_gpu_threads: if options.max_gpu_threads == 0 { usize::MAX } else { options.max_gpu_threads },
            show_shadowed: keys.read("showShadowed", Key::boolean)?.unwrap_or(true),
            options,
            cwd,
            env,
        };
        Ok((config, keys.warnings()))
    }
}

fn options(keys: &mut Keys, cwd: &Path, env: &Environment) -> Result<Options, String> {
    Ok(Options {
        stop_on_entry: keys.read("stopOnEntry", Key::boolean)?.unwrap_or(false),
        no_debug: keys.read("noDebug", Key::boolean)?.unwrap_or(false),
        gpu: keys.read("gpu", |key| key.choice(&GPUS))?.unwrap_or_default(),
        devices: keys.read("devices", devices)?.flatten(),
        simd_width: keys.read("simdWidth", simd_width)?,
        max_resident_waves: keys.read("maxResidentWaves", resident_waves)?,
        max_gpu_threads: keys.read("maxGpuThreads", Key::number)?.unwrap_or(DEFAULT_MAX_GPU_THREADS),
        schedule_seed: keys.read("scheduleSeed", Key::number)?.unwrap_or(0),
        history_mib: keys.read("historyMiB", Key::number::<u32>)?.unwrap_or(DEFAULT_HISTORY_MIB).into(),
        non_stop: keys.read("nonStop", Key::boolean)?.unwrap_or(false),
        trace_api: keys.read("traceApi", Key::boolean)?,
        signals: keys.read("signals", signals)?.unwrap_or_default(),
        locking: keys.read("schedulerLocking", scheduler_locking)?.unwrap_or_default(),
        source_map: keys.read("sourceMap", |key| source_map(key, cwd, env))?.unwrap_or_default(),
        skip_trampolines: keys.read("skipTrampolines", Key::boolean)?.unwrap_or(true),
    })
}

fn resident_waves(key: Key) -> Result<u32, String> {
    key.clone()
        .number()
        .ok()
        .filter(|count| (1..=65_536).contains(count))
        .ok_or_else(|| key.expected("from 1 to 65536"))
}

fn signals(key: Key) -> Result<Vec<(String, SignalAction)>, String> {
    let actions = [("stop", SignalAction::Stop), ("pass", SignalAction::Pass), ("ignore", SignalAction::Ignore)];
    let members = key.members(r#"{"SIGUSR1": "pass"}"#)?.into_iter();
    members.map(|(name, key)| Ok((name.to_owned(), key.choice(&actions)?))).collect()
}

fn target(request: Request, keys: &mut Keys, cwd: &Path, env: &Environment) -> Result<Target, String> {
    let (program, pid) = (keys.read("program", Key::text)?, keys.read("pid", Key::number)?);
    let dumps = keys.read("coreFile", Key::texts)?;
    match (request, pid, dumps) {
        (Request::Launch, None, None) => {
            let program = program.ok_or("`program` is missing; set it to the path of the executable to debug")?;
            find_program(Path::new(&program), cwd, env).map(Target::Program)
        }
        (Request::Launch, ..) => Err("`pid` and `coreFile` need `\"request\": \"attach\"`".to_owned()),
        (Request::Attach, Some(pid), None) => Ok(Target::Process(pid)),
        (Request::Attach, None, Some(dumps)) if !dumps.is_empty() => {
            let path = |name: &String| paths::absolute(Path::new(name), cwd, env);
            Ok(Target::Dumps(dumps.iter().map(path).collect(), program.as_ref().map(path)))
        }
        (Request::Attach, ..) => Err("`attach` takes either `pid` or `coreFile`".to_owned()),
    }
}

fn environment(keys: &mut Keys, cwd: &Path, mut env: Environment) -> Result<Environment, String> {
    if let Some(file) = keys.read("envFile", Key::text)? {
        env_file::apply(&paths::absolute(Path::new(&file), cwd, &env), &mut env)?;
    }
    for (name, key) in keys.read("env", |key| key.members(r#"{"NAME": "value"}"#))?.unwrap_or_default() {
        if name.is_empty() || name.contains(['=', '\0']) {
            return Err(format!("`env` has the name {name:?}; a name cannot be empty or hold `=` or a NUL character"));
        }
        if key.is_null() {
            env.remove(&OsString::from(name));
        } else {
            env.insert(name.into(), key.text()?.into());
        }
    }
    Ok(env)
}

fn devices(key: Key) -> Result<Option<Vec<u32>>, String> {
    let bad = || key.expected("\"all\" or a list of device numbers, such as [0, 1]");
    if key.clone().words().is_ok_and(|words| words == ["all"]) {
        return Ok(None);
    }
    key.clone().numbers().filter(|numbers| !numbers.is_empty()).map(Some).ok_or_else(bad)
}

fn simd_width(key: Key) -> Result<u8, String> {
    let width = key.clone().number().ok().filter(|width| SIMD_WIDTHS.contains(width));
    width.ok_or_else(|| key.expected("8, 16, 32 or 64"))
}

fn scheduler_locking(key: Key) -> Result<Locking, String> {
    let mut locking = Locking::default();
    for (name, key) in key.members(r#"{"step": true, "continue": false}"#)? {
        match name {
            "step" => locking.on_step = key.boolean()?,
            "continue" => locking.on_continue = key.boolean()?,
            _ => return Err(format!("`schedulerLocking` takes `step` and `continue`, not `{name}`")),
        }
    }
    Ok(locking)
}

fn source_map(key: Key, cwd: &Path, env: &Environment) -> Result<Vec<(PathBuf, PathBuf)>, String> {
    let mut map = Vec::new();
    for (build, local) in key.members(r#"{"/build/src": "/home/me/src"}"#)? {
        map.push((PathBuf::from(build), paths::absolute(Path::new(&local.text()?), cwd, env)));
    }
    map.sort_by_key(|(build, _)| std::cmp::Reverse(build.components().count()));
    Ok(map)
}
