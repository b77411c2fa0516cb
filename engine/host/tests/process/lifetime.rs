use std::fs::Permissions;
use std::io::{BufRead, BufReader};
use std::os::fd::{AsFd, FromRawFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use lanescope_host::{Doorbell, LaunchError, Process, inspect_program};
use lanescope_target::{Address, Cause, Control, Event, ExitStatus, Host, Lane, Resume};
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::rig::{KINDS, RACES, Rig, launch_of, symbol};

fn send(rig: &Rig, signal: Signal) {
    kill(Pid::from_raw(rig.process.pid() as i32), signal).unwrap();
}

#[test]
fn the_main_thread_may_exit_first() {
    let mut rig = Rig::launch(&["leader"]);
    let wave = rig.run_to("at_call");
    assert_eq!(rig.process.threads(), [(wave.id, "races".to_owned())]);
    assert_ne!(wave.id.0, u64::from(rig.process.pid()));
    assert_eq!(rig.finish(), ExitStatus::Code(5));
}

#[test]
fn any_thread_may_exec() {
    let mut rig = Rig::launch(&["exec"]);
    rig.process.resume(Resume::All).unwrap();
    rig.until(|event| matches!(event, Event::ModuleUnloaded(_)));
    let Event::ModulesLoaded(images) = rig.until(|event| matches!(event, Event::ModulesLoaded(_))) else { panic!() };
    let mut names: Vec<_> = images.iter().map(|image| image.name.as_str()).collect();
    names.sort_unstable();
    assert_eq!(names, ["[vdso]", "ld-linux-x86-64.so.2", "races"]);
    let counter = rig.trap("at_push", false);
    rig.until(|event| matches!(event, Event::Exited(ExitStatus::Code(0))));
    assert_eq!(counter.hits(), rig.printed("visits: "));
}

#[test]
fn sigkill_is_an_exit_at_any_moment() {
    for moment in 0..60 {
        let mut rig = Rig::launch(&["churn"]);
        for name in KINDS {
            rig.trap(name, name == "at_branch");
        }
        for _ in 0..moment / 3 {
            rig.stop(Resume::All);
        }
        if moment % 3 > 0 {
            rig.process.resume(Resume::All).unwrap();
        }
        send(&rig, Signal::SIGKILL);
        if moment % 3 > 1 {
            rig.process.halt().unwrap();
        }
        let end = rig.until(|event| matches!(event, Event::Exited(_)));
        assert!(matches!(end, Event::Exited(ExitStatus::Signal { number: 9, .. })), "{end:?}");
    }
}

#[test]
fn only_our_own_sigterm_is_no_stop() {
    let mut rig = Rig::launch(&["churn"]);
    rig.run_to("main");
    send(&rig, Signal::SIGTERM);
    let Some(Cause::Signal(signal)) = rig.stop(Resume::All).cause else { panic!() };
    assert_eq!(signal.description, format!("Terminated: sent by process {}", std::process::id()));
    drop(rig);

    let mut rig = Rig::launch(&["churn"]);
    rig.run_to("once");
    rig.process.terminate().unwrap();
    assert_eq!(rig.finish().code(), 128 + 15);
}

#[test]
fn dropping_kills_the_programs_children_too() {
    let mut rig = Rig::launch(&["orphan"]);
    rig.process.resume(Resume::All).unwrap();
    rig.until_line();
    // SAFETY: the arguments are plain numbers.
    let descriptor = unsafe { libc::syscall(libc::SYS_pidfd_open, rig.printed("child: "), 0) };
    assert!(descriptor >= 0);
    // SAFETY: the descriptor is new, and nothing else owns it.
    let child = unsafe { OwnedFd::from_raw_fd(descriptor as i32) };
    drop(rig);
    while poll(&mut [PollFd::new(child.as_fd(), PollFlags::POLLIN)], 20_000_u16) != Ok(1) {
        assert_eq!(nix::errno::Errno::last(), nix::errno::Errno::EINTR, "the child lives on");
        nix::errno::Errno::clear();
    }
}

#[test]
fn other_children_are_left_to_their_owner() {
    let mut other = Command::new("cat").stdin(Stdio::null()).stdout(Stdio::piped()).spawn().unwrap();
    std::io::read_to_string(other.stdout.take().unwrap()).unwrap();
    assert_eq!(Rig::launch(&["threads"]).finish(), ExitStatus::Code(0));
    assert!(other.wait().unwrap().success());
}

#[test]
fn an_attached_process_survives_being_dropped_with_traps_in_it() {
    let mut child = Command::new(&*RACES).arg("churn").stdout(Stdio::piped()).spawn().unwrap();
    let mut output = BufReader::new(child.stdout.take().unwrap());
    output.read_line(&mut String::new()).unwrap();
    for last in (0..20).map(|round| round == 19) {
        let bell = Doorbell::new().unwrap();
        let mut rig = Rig::new(Process::attach(child.id(), bell.waker()).unwrap(), bell);
        let again = Process::attach(child.id(), rig.bell.waker()).err();
        assert!(matches!(again, Some(LaunchError::AlreadyTraced { tracer, .. }) if tracer == std::process::id()));
        for name in KINDS {
            rig.trap(name, name == "at_call");
        }
        let wave = rig.stop(Resume::All);
        if last {
            rig.process.write_memory(wave.id, Lane(0), Address::generic(symbol("finished").0), &[1]).unwrap();
        } else {
            rig.process.resume(Resume::All).unwrap();
        }
    }
    assert!(child.wait().unwrap().success());
    assert!(matches!(Process::attach(child.id(), std::task::Waker::noop().clone()), Err(LaunchError::NoProcess(_))));
}

#[test]
fn what_cannot_be_launched_says_why() {
    let folder = tempfile::tempdir().unwrap();
    let refusal = |bytes: &[u8], mode| {
        let path = folder.path().join("program");
        std::fs::write(&path, bytes).unwrap();
        std::fs::set_permissions(&path, Permissions::from_mode(mode)).unwrap();
        inspect_program(&path).unwrap_err().to_string()
    };
    let mut program = std::fs::read(&*RACES).unwrap();
    assert!(refusal(&program, 0o644).contains("chmod +x"));
    assert!(refusal(&program[..100], 0o755).contains("damaged"));
    assert!(refusal(b"#!/usr/bin/env -S python3 -u\n", 0o755).contains("set `program` to python3 "));
    program[18] = 183;
    assert!(refusal(&program, 0o755).contains("built for Aarch64"));
    assert!(matches!(inspect_program(folder.path()), Err(LaunchError::Folder(_))));
    assert!(matches!(inspect_program(&folder.path().join("absent")), Err(LaunchError::Missing(_))));
    assert!(!inspect_program(&RACES).unwrap().needs_cuda);

    let too_long = launch_of(&RACES, &[&"x".repeat(1 << 20)]);
    let error = Process::launch(&too_long, std::task::Waker::noop().clone()).err().unwrap();
    assert!(error.to_string().contains("Argument list too long"), "{error}");
}
