//! Puts the server and the program on the other machine, leaving what is unchanged.

use std::fs::Metadata;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use super::shell::{Shell, quote};
use crate::os;

const VERSION: &str = concat!("lanescope ", env!("CARGO_PKG_VERSION"));
const MAX_FILES: usize = 10_000;

pub struct Machine {
    /// As `uname -sm` says it.
    system: String,
    pub home: PathBuf,
    pub cache: PathBuf,
}

impl Machine {
    pub async fn of(shell: &mut Shell) -> Result<Self, String> {
        let script = r#"uname -sm && printf '%s\n' "$HOME" "${XDG_CACHE_HOME:-$HOME/.cache}/lanescope""#;
        match shell.demand("run `uname`", script).await?.lines().collect::<Vec<_>>()[..] {
            [system, home, cache] => Ok(Self { system: system.to_owned(), home: home.into(), cache: cache.into() }),
            _ => Err(format!("{} has no home folder for you; set HOME there", shell.ssh.host)),
        }
    }

    /// Takes `~` and a relative path from the home folder.
    pub fn path(&self, text: &str) -> PathBuf {
        let path = Path::new(text);
        self.home.join(path.strip_prefix("~").unwrap_or(path)).components().collect()
    }
}

pub fn digest(value: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    format!("{:012x}", hasher.finish() >> 16)
}

/// Returns a server of our own version, as a word for the shell: the one that is `named`, or a copy of this one.
pub async fn server(
    shell: &mut Shell,
    machine: &Machine,
    named: Option<&str>,
    say: &impl Fn(&str),
) -> Result<String, String> {
    let server = match named {
        Some(name) if !name.contains('/') => quote(name),
        Some(path) => quote(machine.path(path)),
        None => quote(copy_ourselves(shell, machine, say).await?),
    };
    let host = shell.ssh.host.clone();
    let remedy = match named {
        Some(_) => format!("Install {VERSION} there, or leave out `remote.server` to have this one copied"),
        None => format!("Build {VERSION} there, and name it in `remote.server`"),
    };
    match shell.run(&format!("{server} --version")).await? {
        Ok(version) if version == VERSION => Ok(server),
        Ok(version) => Err(format!("the server {server} on {host} is another version: {version}. {remedy}")),
        Err(why) => Err(format!("the server does not run on {host}, which is {}: {why}. {remedy}", machine.system)),
    }
}

async fn copy_ourselves(shell: &mut Shell, machine: &Machine, say: &impl Fn(&str)) -> Result<PathBuf, String> {
    let ours = format!("Linux {}", std::env::consts::ARCH);
    if machine.system != ours {
        return Err(format!("{} is {}, and Lanescope runs only on {ours}", shell.ssh.host, machine.system));
    }
    // This names the running executable even after an update has replaced its file.
    let executable = Path::new("/proc/self/exe");
    let metadata = executable.metadata().map_err(|error| format!("cannot read the lanescope executable: {error}"))?;
    let folder = machine.cache.join("servers");
    let server = folder.join(format!("lanescope-{}", digest(stamp(&metadata))));
    if shell.run(&format!("test -x {0} && touch {0}", quote(&server))).await?.is_err() {
        say(&format!("Copying Lanescope ({} MiB) to {}.", metadata.len() >> 20, shell.ssh.host));
        let prune = format!("find {} -name 'lanescope-*' -mtime +30 -delete", quote(&folder));
        shell.send_file(executable, &server, &format!("chmod 700 \"$part\" && {prune}")).await?;
    }
    Ok(server)
}

/// The size, and the time of the last change.
fn stamp(metadata: &Metadata) -> (u64, String) {
    let time = os::change_time(metadata);
    (metadata.len(), format!("{}.{:09}", time.as_secs(), time.subsec_nanos()))
}

pub struct Parcel {
    from: PathBuf,
    to: PathBuf,
    metadata: Metadata,
}

/// Adds a file, or all that a folder holds.
pub fn pack(from: PathBuf, to: PathBuf, parcels: &mut Vec<Parcel>) -> Result<(), String> {
    let unreadable = |error| format!("cannot deploy {}: {error}; build it first, or correct the path", from.display());
    let metadata = from.metadata().map_err(unreadable)?;
    if parcels.len() == MAX_FILES {
        return Err(format!("`remote.deploy` names over {MAX_FILES} files; copy them with rsync instead"));
    } else if metadata.is_dir() {
        for entry in from.read_dir().map_err(unreadable)? {
            let entry = entry.map_err(unreadable)?;
            pack(entry.path(), to.join(entry.file_name()), parcels)?;
        }
    } else if metadata.is_file() && to.to_str().is_some() {
        parcels.push(Parcel { from, to, metadata });
    } else {
        return Err(format!("cannot deploy {}: it is not a plain file with a name in UTF-8", from.display()));
    }
    Ok(())
}

/// A copy carries its original's stamp as its own size and time, so a change on either side shows.
pub async fn deploy(shell: &mut Shell, parcels: &[Parcel], say: &impl Fn(&str)) -> Result<(), String> {
    let compare = |(index, parcel): (usize, &Parcel)| {
        let (size, time) = stamp(&parcel.metadata);
        format!("[ \"$(stat -c '%s %.9Y' {} 2>/dev/null)\" = '{size} {time}' ] || echo {index}\n", quote(&parcel.to))
    };
    let script: String = parcels.iter().enumerate().map(compare).collect();
    let changed = shell.demand("compare the files", &format!("{script}:")).await?;
    let changed: Vec<_> = changed.lines().filter_map(|index| parcels.get(index.parse::<usize>().ok()?)).collect();
    say(&format!("Copying {} of {} files to {}.", changed.len(), parcels.len(), shell.ssh.host));
    for Parcel { from, to, metadata } in changed {
        let finish =
            format!("chmod {:o} \"$part\" && touch -d @{} \"$part\"", os::permission_bits(metadata), stamp(metadata).1);
        shell.send_file(from, to, &finish).await?;
    }
    Ok(())
}
