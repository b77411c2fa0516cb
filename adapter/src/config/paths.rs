//! Finds the files and folders that a configuration names.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::Environment;
use crate::os::is_executable;

/// The root, if ours has been deleted.
pub fn current_folder() -> PathBuf {
    std::env::current_dir().unwrap_or_else(|_| "/".into())
}

/// As [`absolute`], with this process's home folder.
pub fn users_path(text: &str, base: &Path) -> PathBuf {
    absolute(Path::new(text), base, &std::env::vars_os().collect())
}

/// Expands a leading `~`, and takes a relative path from `base`.
pub fn absolute(path: &Path, base: &Path, env: &Environment) -> PathBuf {
    let joined = match (path.strip_prefix("~"), env.get(OsStr::new("HOME"))) {
        (Ok(rest), Some(home)) => base.join(home).join(rest),
        _ => base.join(path),
    };
    joined.components().collect()
}

pub fn find_folder(name: &str, base: &Path, env: &Environment) -> Result<PathBuf, String> {
    let folder = absolute(Path::new(name), base, env);
    if folder.is_dir() {
        return Ok(folder);
    }
    Err(format!("`cwd` is {}, which is not a folder; create it, or correct `cwd`", folder.display()))
}

/// Looks in `cwd` first, and for a bare name then along the `PATH` of `env`.
pub fn find_program(name: &Path, cwd: &Path, env: &Environment) -> Result<PathBuf, String> {
    let direct = absolute(name, cwd, env);
    let is_bare = !name.as_os_str().as_encoded_bytes().contains(&b'/');
    let search_path = env.get(OsStr::new("PATH")).filter(|_| is_bare);
    let along_path = search_path.into_iter().flat_map(std::env::split_paths).map(|folder| cwd.join(folder).join(name));
    if let Some(program) = std::iter::once(direct.clone()).chain(along_path).find(|path| is_executable(path)) {
        return Ok(program);
    }
    let shown = direct.display();
    Err(match direct.metadata() {
        Ok(metadata) if metadata.is_dir() => format!("the program {shown} is a folder; name the executable in it"),
        Ok(_) => format!(
            "the program {shown} is not executable; name the built program and not its source, or run `chmod +x` on it"
        ),
        Err(error) if error.kind() != std::io::ErrorKind::NotFound => format!("cannot reach {shown}: {error}"),
        Err(_) if is_bare => format!(
            "the program `{}` was not found in {} or on PATH; build it first, or give its full path",
            name.display(),
            cwd.display()
        ),
        Err(_) => format!("the program {shown} does not exist; build it first, or correct the path"),
    })
}
