//! The last check: a real session, in which this executable is also the program and runs the demo's kernel.

use std::process::Stdio;
use std::time::Duration;

use lanescope_doctor::{Finding, Status};

use crate::demo::{BUILD_FOLDER, KERNEL_MODULE, KERNEL_SOURCE, line_in_odd_branch};

const PATIENCE: Duration = Duration::from_secs(120);
const WORK_ITEMS: i32 = 64;
const WATCHED: i32 = 37;

fn element(item: i32) -> i32 {
    100 + item
}

/// The program's side.
pub fn play_patient() -> Result<(), String> {
    let input: Vec<_> = (0..WORK_ITEMS).map(element).collect();
    let output = lanescope_doctor::run_kernel(KERNEL_MODULE, c"transform", &input)?;
    let expected = input.iter().map(|element| if element % 2 == 0 { element / 2 } else { 3 * element + 1 });
    if expected.eq(output) { Ok(()) } else { Err("the kernel's results are wrong".to_owned()) }
}

pub async fn stop_in_a_kernel() -> Finding {
    let finding = |status, summary| Finding::new("built-in GPU", status, summary);
    match session().await {
        Ok(()) => finding(Status::Ok, format!("Stopped in a kernel, and read a variable of work-item {WATCHED}")),
        Err(why) => finding(Status::Error, format!("A trial session failed: {why}"))
            .remedy("lanescope demo --log lanescope.log  # shows each step"),
    }
}

async fn session() -> Result<(), String> {
    let lanescope = crate::executable::path()?;
    let stop = format!("break {BUILD_FOLDER}/{KERNEL_SOURCE}:{} if id == {WATCHED}", line_in_odd_branch());
    let mut command = tokio::process::Command::new(&lanescope);
    crate::os::tied_to_this_thread(command.as_std_mut());
    command.args(["debug", "--batch", "--set=gpu=builtin", "--set=console=internalConsole"]);
    command.args([&stop, "run", "print element", "continue"].map(|line| format!("--ex={line}")));
    command.arg(&lanescope).arg("patient").stdin(Stdio::null()).kill_on_drop(true);
    let output = tokio::time::timeout(PATIENCE, command.output()).await.map_err(|_| "it hung")?;
    let output = output.map_err(|error| error.to_string())?;
    let (shown, errors) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    if shown.contains(&format!("element = {}\n", element(WATCHED))) && shown.contains("exited with status 0") {
        return Ok(());
    }
    // Later commands fail because the first did.
    Err(errors.lines().next().unwrap_or(shown.trim_end()).trim_start_matches("lanescope: ").to_owned())
}
