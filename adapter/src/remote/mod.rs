//! Debugging on another machine: the whole server runs there, behind the user's own `ssh`.

mod config;
mod install;
mod paths;
mod shell;

use std::path::Path;

use serde_json::{Value, json};

pub use config::Remote;
use install::Machine;
use paths::{Mirror, Sources};
pub use shell::{Shell, Ssh, quote};

use crate::config::{Environment, Key, Keys, current_folder, find_program, is_given, mpi, users_path};
use crate::relay::{Client, Ending, Link, READ_SOURCE, Translator};
use crate::transport::Outbox;

pub fn is_asked_for(keys: &Value) -> bool {
    is_given(&keys["remote"])
}

pub async fn debug(client: &mut Client) -> Result<(), String> {
    let (original, outbox) = (client.keys.clone(), client.outbox.clone());
    let remote = Keys::new(&original)?.read("remote", Remote::from_key)?.ok_or("`remote` is empty")?;
    let mut keys = original.clone();
    keys.as_object_mut().map(|keys| keys.remove("remote"));
    let (link, mut ssh, mirror) = client.prepare(connect(&remote, &mut keys, &outbox)).await?;
    link.keep_alive(remote.timeout);
    let mut far = FarSide { remote, original, sources: Sources::default() };
    far.sources.mirror = mirror;
    match client.relay(link, keys, &mut far).await {
        Ending::LinkLost => Err(ssh.failure().await),
        Ending::Finished | Ending::ClientLeft => Ok(()),
    }
}

/// Runs `lanescope` there, and returns what it printed, as an `Err` within if it failed.
pub async fn run(remote: &Remote, arguments: &[&str]) -> Result<Result<String, String>, String> {
    let mut shell = Shell::open(remote).await?;
    let machine = Machine::of(&mut shell).await?;
    let say = |text: &str| crate::print::to_stderr(format_args!("{text}\n"));
    let server = install::server(&mut shell, &machine, remote.server.as_deref(), &say).await?;
    shell.run(&format!("{server} {}", arguments.iter().map(quote).collect::<Vec<_>>().join(" "))).await
}

/// Changes `keys` into those for the server there.
async fn connect(remote: &Remote, keys: &mut Value, outbox: &Outbox) -> Result<(Link, Ssh, Option<Mirror>), String> {
    let say = |text: &str| outbox.say(text);
    let mut shell = Shell::open(remote).await?;
    let machine = Machine::of(&mut shell).await?;
    let server = install::server(&mut shell, &machine, remote.server.as_deref(), &say).await?;
    let mirror = mirror(&mut shell, &machine, remote, keys).await?;
    if let Some(mirror) = &mirror {
        // A rank's own run follows the one that deployed the job.
        if let Some(files) = remote.deploy.as_ref().filter(|_| !mpi::is_for_rank(keys)) {
            install::deploy(&mut shell, &pack(files, mirror, keys)?, &say).await?;
        }
        mirror.move_launch(keys);
        say(&format!("{} is {} on {}.", mirror.local.display(), mirror.remote.display(), remote.host));
    }
    let (link, ssh) = shell.become_server(&format!("{server} dap --relayed {}", remote.timeout.as_secs())).await?;
    Ok((link, ssh, mirror))
}

async fn mirror(shell: &mut Shell, machine: &Machine, remote: &Remote, keys: &Value) -> Result<Option<Mirror>, String> {
    let here = current_folder();
    let local = users_path(&Keys::new(keys)?.read("cwd", Key::text)?.unwrap_or_default(), &here);
    let folder = match (&remote.directory, &remote.deploy) {
        (Some(directory), _) => machine.path(directory),
        (None, Some(_)) => machine.cache.join("projects").join(install::digest(&local)),
        (None, None) => return Ok(None),
    };
    let make = if remote.deploy.is_some() { "mkdir -p" } else { ":" };
    let script = format!("{make} {0} && cd {0} && pwd -P", quote(&folder));
    let real_remote = shell.demand("enter `remote.directory`", &script).await?.into();
    Ok(Some(Mirror { local, remote: folder, real_remote }))
}

/// What lies outside the mirrored folder goes to its top.
fn pack(files: &[String], mirror: &Mirror, keys: &mut Value) -> Result<Vec<install::Parcel>, String> {
    let mut parcels = Vec::new();
    let mut add = |name: &str| {
        let from = users_path(name, &mirror.local);
        let inside = from.strip_prefix(&mirror.local).ok().filter(|rest| rest.iter().all(|part| part != ".."));
        let rest = Path::new(".").join(inside.map_or(from.file_name().unwrap_or_default(), Path::as_os_str));
        install::pack(from, mirror.remote.join(&rest).components().collect(), &mut parcels).map(|()| rest)
    };
    let program = Keys::new(keys)?.read("program", Key::text)?.unwrap_or_default();
    if mpi::is_launcher(&program) {
        let mut args = Keys::new(keys)?.read("args", Key::words)?.unwrap_or_default();
        let is_program = |name: &str| find_program(Path::new(name), &mirror.local, &Environment::new()).is_ok();
        for arg in args.iter_mut().filter(|arg| is_program(arg) && is_the_users(arg, &mirror.local)) {
            *arg = add(arg)?.display().to_string();
        }
        keys["args"] = args.into();
    } else if is_the_users(&program, &mirror.local) {
        keys["program"] = add(&program)?.to_string_lossy().into();
    }
    files.iter().try_for_each(|file| add(file).map(drop))?;
    Ok(parcels)
}

/// A program that is found on PATH or belongs to the system, such as a virtual environment's Python, must be the other
/// machine's own.
fn is_the_users(program: &str, folder: &Path) -> bool {
    let path = users_path(program, folder);
    let real = path.canonicalize().unwrap_or_else(|_| path.clone());
    let is_inside = folder.canonicalize().is_ok_and(|folder| real.starts_with(folder));
    (program.contains('/') || path.is_file()) && (is_inside || !path.is_symlink() && !real.starts_with("/usr"))
}

struct FarSide {
    remote: Remote,
    /// The keys as the client gave them.
    original: Value,
    sources: Sources,
}

impl Translator for FarSide {
    fn request(&mut self, command: &str, arguments: &mut Value) -> Option<&'static str> {
        let path = self.sources.send(arguments).filter(|_| command == "source")?;
        *arguments = json!({"path": path});
        Some(READ_SOURCE)
    }

    fn body(&mut self, name: &str, body: &mut Value) {
        if let Some(is_local) = body.get_mut("isLocalProcess").filter(|_| name == "process") {
            *is_local = false.into();
        }
        self.sources.receive(body);
    }

    fn reverse_request(&mut self, command: &str, arguments: &mut Value) -> Option<Result<Value, String>> {
        match command {
            "runInTerminal" => {
                let words = arguments["args"].as_array()?.iter().filter_map(Value::as_str).map(quote);
                let launcher = words.collect::<Vec<_>>().join(" ");
                let ssh = ["ssh", "-t"].map(str::to_owned).into_iter().chain(self.remote.ssh_arguments());
                arguments["args"] = ssh.chain([format!("exec {launcher}")]).collect();
                arguments["cwd"] = current_folder().to_string_lossy().into();
            }
            // The new session comes through here again, so it needs this machine's paths.
            "startDebugging" => {
                arguments["configuration"] = mpi::for_same_rank(&self.original, arguments.get("configuration")?);
            }
            _ => {}
        }
        None
    }
}
