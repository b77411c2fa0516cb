//! The private folder that holds the driver library, its socket and the compiler's files.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::os::unix::net::UnixListener;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use lanescope_link::{SOCKET_NAME, listen};
use nix::sys::statvfs::{FsFlags, statvfs};
use tempfile::TempDir;

const DRIVER: &[u8] = include_bytes!(env!("DRIVER_LIBRARY"));
const LIBRARY: &str = "libOpenCL.so.1";
const OTHER_NAMES: [&str; 5] =
    ["libOpenCL.so", "libamdhip64.so", "libamdhip64.so.5", "libamdhip64.so.6", "libamdhip64.so.7"];
const PREFIX: &str = "lanescope-gpu-";

/// Locked for as long as its owner lives, which tells it from one that was left when the [`Janitor`] died too.
pub struct Folder {
    directory: TempDir,
    _lock: File,
    _janitor: Janitor,
}

/// A process that removes a folder once its input closes, which happens even if this one is killed.
struct Janitor(Child);

impl Janitor {
    fn hire() -> io::Result<Self> {
        // A compiler that is dying with the debugger may write once more, hence the second try.
        const SCRIPT: &str = r#"trap '' HUP INT TERM; IFS= read -r folder || exit; read -r _
            rm -rf -- "$folder" || { sleep 1; rm -rf -- "$folder"; }"#;
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", SCRIPT]).env("PATH", "/usr/bin:/bin").current_dir("/").process_group(0);
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().map(Self)
    }

    fn entrust(&mut self, folder: &Path) -> io::Result<()> {
        let line = [folder.as_os_str().as_bytes(), b"\n"].concat();
        self.0.stdin.as_mut().map_or(Ok(()), |input| input.write_all(&line))
    }
}

impl Drop for Janitor {
    fn drop(&mut self) {
        if let Err(error) = self.0.kill().and_then(|()| self.0.wait()) {
            tracing::debug!("cannot dismiss the janitor: {error}");
        }
    }
}

impl Folder {
    /// The error says what was wrong with each place that was tried.
    pub fn unpack() -> Result<(Self, UnixListener), String> {
        let runtime = std::env::var_os("XDG_RUNTIME_DIR").map(PathBuf::from);
        let mut faults = Vec::new();
        for parent in [std::env::temp_dir()].into_iter().chain(runtime).chain(["/var/tmp".into()]) {
            match Self::unpack_in(&parent) {
                Ok(unpacked) => return Ok(unpacked),
                Err(error) => faults.push(format!("{}: {error}", parent.display())),
            }
        }
        Err(faults.join("; "))
    }

    fn unpack_in(parent: &Path) -> io::Result<(Self, UnixListener)> {
        let parent = parent.canonicalize()?;
        if parent.as_os_str().as_bytes().iter().any(|byte| b":;$=\n".contains(byte)) {
            return Err(io::Error::other("its name cannot be a part of LD_LIBRARY_PATH"));
        }
        if statvfs(&parent)?.flags().contains(FsFlags::ST_NOEXEC) {
            return Err(io::Error::other("it is mounted noexec"));
        }
        // Without the sticky bit, whoever can write to a folder can swap what is in it.
        let is_open = |folder: &&Path| folder.metadata().is_ok_and(|found| found.mode() & 0o1002 == 0o0002);
        if let Some(open) = parent.ancestors().find(is_open) {
            return Err(io::Error::other(format!("any user can replace what is in {}", open.display())));
        }
        sweep(&parent);
        let mut janitor = Janitor::hire()?;
        let directory =
            tempfile::Builder::new().prefix(PREFIX).permissions(Permissions::from_mode(0o700)).tempdir_in(parent)?;
        janitor.entrust(directory.path())?;
        let lock = File::open(&directory)?;
        lock.lock()?;
        let listener = listen(directory.path())?;
        let library = directory.path().join(LIBRARY);
        fs::write(&library, DRIVER)?;
        OTHER_NAMES.iter().try_for_each(|name| symlink(LIBRARY, directory.path().join(name)))?;
        fs::write(directory.path().join("lanescope.icd"), [library.as_os_str().as_bytes(), b"\n"].concat())?;
        Ok((Self { directory, _lock: lock, _janitor: janitor }, listener))
    }

    pub fn path(&self) -> &Path {
        self.directory.path()
    }
}

fn sweep(parent: &Path) {
    let entries = fs::read_dir(parent).into_iter().flatten().flatten();
    for entry in entries.filter(|entry| entry.file_name().as_bytes().starts_with(PREFIX.as_bytes())) {
        let ours = entry.metadata().is_ok_and(|found| found.is_dir() && found.uid() == nix::unistd::geteuid().as_raw());
        // The socket is made after the lock is taken, so a folder that is just being set up is passed over.
        let path = entry.path();
        if ours
            && path.join(SOCKET_NAME).exists()
            && File::open(&path).is_ok_and(|folder| folder.try_lock().is_ok())
            && let Err(error) = fs::remove_dir_all(&path)
        {
            tracing::debug!("cannot remove {}: {error}", path.display());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_abandoned_folder_is_swept_and_a_live_one_stays() {
        let parent = tempfile::tempdir().unwrap();
        let abandoned = parent.path().join(format!("{PREFIX}old"));
        fs::create_dir(&abandoned).unwrap();
        listen(&abandoned).unwrap();
        let (live, _) = Folder::unpack_in(parent.path()).unwrap();
        let (later, _) = Folder::unpack_in(parent.path()).unwrap();
        assert!(!abandoned.exists());
        assert!(live.path().join(LIBRARY).exists());
        assert_eq!(fs::metadata(live.path()).unwrap().mode() & 0o777, 0o700);
        drop((live, later));
        assert_eq!(fs::read_dir(parent.path()).unwrap().count(), 0);
    }
}
