//! `lanescope demo`: a small OpenCL project, and a first debugging session in it.

mod files;

use std::path::Path;
use std::process::Command;

use lanescope_builtin::{Builtin, Options};
use serde_json::{Map, json};

use crate::client::{Debugger, PROMPT, Target};
use crate::print::say;
use files::{HOST_SOURCE, PROGRAM};
pub use files::{KERNEL_MODULE, KERNEL_SOURCE, line_in_odd_branch};

/// The folder that the kernel's debug information names, wherever it was built.
pub const BUILD_FOLDER: &str = "/lanescope-demo";

pub fn demo(folder: &Path, log: Option<&Path>) -> Result<(), String> {
    let folder = files::write(folder)?;
    build(&folder)?;
    say!("Built a small OpenCL program in {}", folder.display());

    let keys = Map::from_iter([
        ("program".to_owned(), json!(folder.join(PROGRAM).to_string_lossy())),
        ("gpu".to_owned(), json!("builtin")),
        ("sourceMap".to_owned(), json!({BUILD_FOLDER: folder.to_string_lossy()})),
    ]);
    let mut debugger = Debugger::new(Target { keys }, log)?;
    let stop = format!("break {}:{}", folder.join(KERNEL_SOURCE).display(), line_in_odd_branch());
    let tour: [(&str, &[&str]); 4] = [
        ("Stop in the branch that odd elements take.", &[&stop, "run"]),
        ("Each wave runs 16 work-items in lockstep. Only the odd lanes are active here.", &["/waves"]),
        ("Step over the line, and compare the lanes of one wave.", &["next", "/lanes id element result"]),
        ("Let the program finish.", &["delete", "continue"]),
    ];
    for (explanation, commands) in tour {
        say!("\n# {explanation}");
        for command in commands {
            say!("{PROMPT}{command}");
            debugger.execute(command)?;
        }
    }
    if debugger.exit_code() != Some(0) {
        return Err("the demo program did not end well; the lines above say why".to_owned());
    }
    say!("\nTo try it yourself, in the terminal or an editor, see {}", folder.join("README.md").display());
    Ok(())
}

/// Links against the built-in GPU's library by its standard name, so that the program finds one in any later session.
fn build(folder: &Path) -> Result<(), String> {
    let gpu = Builtin::start(Options::default(), |_| {}).map_err(|error| error.to_string())?;
    let mut compiler = Command::new("cc");
    compiler.current_dir(folder).env("PWD", folder).args(["-g", "-O0", "-o", PROGRAM, HOST_SOURCE]);
    let output = compiler.arg("-L").arg(gpu.library_folder()).arg("-l:libOpenCL.so.1").output();
    let remedy = "install a C compiler and the C library's headers, as with `apt install build-essential` \
                  or `dnf install gcc`";
    let output = output.map_err(|error| format!("cannot run `cc`: {error}; {remedy}"))?;
    if output.status.success() {
        return Ok(());
    }
    let errors = String::from_utf8_lossy(&output.stderr);
    Err(format!("`cc` could not build {HOST_SOURCE}:\n{errors}If something is missing there, {remedy}"))
}
