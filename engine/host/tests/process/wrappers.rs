use std::path::Path;

use lanescope_target::{Control, Event, ExitStatus, Resume};

use crate::rig::{RACES, Rig};

fn until_races_is_loaded(rig: &mut Rig) {
    rig.until(|event| matches!(event, Event::ModulesLoaded(images) if images[0].name == "races"));
}

#[test]
fn a_shell_is_left_for_each_program_and_then_finishes_its_script() {
    let script =
        r#"x=$(/bin/echo 3 | /bin/cat); "$0" hot $x; (/usr/bin/timeout 60 "$0" hot 4; :); echo end: 1; exit 9"#;
    for shell in ["/bin/sh", "/bin/bash"] {
        let mut rig = Rig::launch_program(Path::new(shell), &["-c", script, RACES.to_str().unwrap()]);
        rig.process.resume(Resume::All).unwrap();
        let counters = [(); 2].map(|()| {
            until_races_is_loaded(&mut rig);
            rig.trap("at_push", false)
        });
        rig.until(|event| matches!(event, Event::Exited(ExitStatus::Code(9))));
        assert_eq!((counters.map(|counter| counter.hits()), rig.printed("end: ")), ([3, 4], 1));
    }
}

#[test]
fn dropping_ends_the_program_and_its_shell() {
    let script = r#"/bin/sleep 600 & "$0" churn; /bin/sleep 600"#;
    let mut rig = Rig::launch_program(Path::new("/bin/sh"), &["-c", script, RACES.to_str().unwrap()]);
    let shell = lanescope_target::Host::pid(&rig.process);
    rig.process.resume(Resume::All).unwrap();
    until_races_is_loaded(&mut rig);
    rig.trap("at_push", true);
    rig.until(|event| matches!(event, Event::Stopped));
    drop(rig);
    let stat = std::fs::read_to_string(format!("/proc/{shell}/stat"));
    assert!(stat.is_err(), "{stat:?}");
}
