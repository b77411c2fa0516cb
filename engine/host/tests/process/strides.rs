use lanescope_target::{Backend, Cause, Control, Event, ExitStatus, Host, Others, Pc, Resume, Stride};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::rig::{KINDS, Rig, lead, symbol};

#[test]
fn the_first_step_of_a_program_moves() {
    let mut rig = Rig::launch(&["hot", "1"]);
    let start = rig.process.waves().unwrap().remove(0);
    let length = rig.process.disassemble(start.pc..Pc(start.pc.0 + 1)).unwrap()[0].bytes.len();
    assert_eq!(rig.stop(lead(start.id, Stride::Instruction, Others::Hold)).pc.0, start.pc.0 + length as u64);
}

fn instruction_steps_take_one_path(mode: &str, others: Others, trapped: &[&str]) {
    let mut rig = Rig::launch(&[mode]);
    let thread = rig.run_to("at_push").id;
    for name in trapped {
        rig.trap(name, false);
    }
    let labels = KINDS.map(symbol);
    for round in 0..20 {
        // A signal is always waiting at some step, wherever the program's own timer falls.
        let path: Vec<_> = (0..12)
            .map(|step| {
                if mode == "timer" && step == round % 12 {
                    kill(Pid::from_raw(rig.process.pid() as i32), Signal::SIGALRM).unwrap();
                }
                rig.stop(lead(thread, Stride::Instruction, others)).pc
            })
            .collect();
        assert_eq!([0, 1, 4, 7, 9, 11].map(|step| path[step]), labels[1..], "{path:x?}");
        if let Event::Exited(_) = rig.run(lead(thread, Stride::To(vec![labels[0]]), others)) {
            assert!(round > 0 && mode == "timer");
            return;
        }
    }
}

#[test]
fn instruction_steps_pass_through_signal_handlers() {
    instruction_steps_take_one_path("timer", Others::Hold, &[]);
    instruction_steps_take_one_path("timer", Others::Hold, &KINDS);
}

#[test]
fn instruction_steps_pass_traps_that_other_threads_hit() {
    instruction_steps_take_one_path("threads", Others::Hold, &KINDS);
}

#[test]
fn a_range_is_left_once_and_its_traps_are_judged_once() {
    let mut rig = Rig::launch(&["timer"]);
    let counters = KINDS.map(|name| rig.trap(name, false));
    let thread = rig.run_to("main").id;
    let range = symbol("kinds")..symbol("kinds_end");
    let mut rounds = 0;
    while let Event::Stopped = rig.run(lead(thread, Stride::To(vec![range.start]), Others::Run)) {
        let wave = rig.stop(lead(thread, Stride::Within(range.clone()), Others::Run));
        assert!(matches!(wave.cause, Some(Cause::Stepped)));
        assert!((symbol("visit")..symbol("tick")).contains(&wave.pc), "{wave:x?}");
        rounds += 1;
    }
    assert_eq!(rig.printed("visits: "), rounds);
    assert_eq!(counters.map(|counter| counter.hits()), [rounds; 7]);
}

#[test]
fn other_threads_pass_the_leads_target() {
    let mut rig = Rig::launch(&["threads"]);
    let thread = rig.run_to("work").id;
    let mut rounds = 0;
    while let Event::Stopped = rig.run(lead(thread, Stride::To(vec![symbol("at_call")]), Others::Run)) {
        let waves = rig.process.waves().unwrap();
        let caused: Vec<_> = waves.iter().filter(|wave| wave.cause.is_some()).map(|wave| (wave.id, wave.pc)).collect();
        assert_eq!(caused, [(thread, symbol("at_call"))]);
        rounds += 1;
    }
    assert_eq!(rounds, 500);
}

#[test]
fn held_threads_stay_and_the_end_of_the_lead_halts() {
    let mut rig = Rig::launch(&["churn"]);
    let thread = rig.run_to("once").id;
    let places = |rig: &Rig| rig.process.waves().unwrap().iter().map(|wave| (wave.id, wave.pc)).collect::<Vec<_>>();
    let mut others = places(&rig);
    others.retain(|(id, _)| *id != thread);
    let end = symbol("at_return");
    assert_eq!(rig.stop(lead(thread, Stride::To(vec![end]), Others::Hold)).pc, end);
    assert!(others.iter().all(|place| places(&rig).contains(place)));
    // The end of a thread takes locks in the C library, which a held thread might own.
    assert!(matches!(rig.run(lead(thread, Stride::Free, Others::Run)), Event::LeadEnded));
    assert!(places(&rig).iter().all(|(id, _)| *id != thread));
}

#[test]
fn a_halt_ends_a_stride() {
    let mut rig = Rig::launch(&["hot", "1"]);
    let thread = rig.run_to("at_push").id;
    rig.process.resume(lead(thread, Stride::Instruction, Others::Hold)).unwrap();
    rig.process.halt().unwrap();
    assert!(matches!(rig.run(Resume::All), Event::Exited(ExitStatus::Code(0))));
}

#[test]
fn parked_threads_keep_their_place_and_cause() {
    let mut rig = Rig::launch(&["threads"]);
    rig.trap("work", true);
    let mut parked = Vec::new();
    for count in 1..=6 {
        assert!(matches!(rig.run(Resume::All), Event::Stopped));
        let waves = rig.process.waves().unwrap();
        parked =
            waves.iter().filter(|wave| wave.cause.is_some() && wave.pc == symbol("work")).map(|wave| wave.id).collect();
        assert_eq!(parked.len(), count);
        rig.process.park(&parked).unwrap();
    }
    assert!(matches!(rig.run(lead(parked[0], Stride::Free, Others::Run)), Event::LeadEnded));
    rig.process.park(&[]).unwrap();
    assert_eq!(rig.finish(), ExitStatus::Code(0));
}
