use lanescope_target::{Address, Backend, Control, Error, Event, ExitStatus, Inspect, Lane, Register, Resume};

use crate::rig::{KINDS, Rig, symbol};

fn each_arrival_is_judged_once(mode: &str) {
    let mut rig = Rig::launch(&[mode]);
    let counters = KINDS.map(|name| rig.trap(name, false));
    assert_eq!(rig.finish(), ExitStatus::Code(0));
    assert_eq!(counters.map(|counter| counter.hits()), [rig.printed("visits: "); 7]);
}

#[test]
fn no_hit_is_missed_or_doubled_among_threads() {
    each_arrival_is_judged_once("threads");
}

#[test]
fn no_hit_is_missed_or_doubled_under_a_timer() {
    each_arrival_is_judged_once("timer");
}

#[test]
fn no_hit_is_missed_or_doubled_while_other_threads_fork() {
    each_arrival_is_judged_once("spawn");
}

#[test]
fn every_hit_is_a_stop_of_its_own() {
    let mut rig = Rig::launch(&["threads"]);
    let (stopping, passing) = (rig.trap("at_relative", true), rig.trap("at_branch", false));
    let mut stops = 0;
    while let Event::Stopped = rig.run(Resume::All) {
        stops += 1;
    }
    assert_eq!([stops, stopping.hits(), passing.hits()], [rig.printed("visits: "); 3]);
}

#[test]
fn halts_and_changing_traps_disturb_no_thread() {
    let mut rig = Rig::launch(&["threads"]);
    let counters = ["at_relative", "at_repeat"].map(|name| rig.trap(name, false));
    let status = 'run: loop {
        rig.process.resume(Resume::All).unwrap();
        rig.trap("at_push", false);
        rig.bell.wait();
        let first = rig.process.poll();
        rig.process.clear_trap(symbol("at_push")).unwrap();
        rig.process.halt().unwrap();
        let events: Vec<_> = first.into_iter().chain(std::iter::from_fn(|| rig.process.poll())).collect();
        for event in events {
            match event {
                Event::ModulesLoaded(_) => rig.process.acknowledge_modules().unwrap(),
                Event::Output(_, text) => rig.output += &text,
                Event::Exited(status) => break 'run status,
                _ => {}
            }
        }
    };
    assert_eq!(status, ExitStatus::Code(0));
    assert_eq!(counters.map(|counter| counter.hits()), [rig.printed("visits: "); 2]);
}

#[test]
fn reads_and_writes_go_beneath_a_trap() {
    let mut rig = Rig::launch(&["hot", "3"]);
    let counter = rig.trap("at_relative", true);
    let wave = rig.stop(Resume::All);
    let listing = rig.process.disassemble(wave.pc..symbol("at_call")).unwrap();
    assert!(listing.len() == 1 && listing[0].text.starts_with("lock inc"), "{listing:?}");

    let nops = vec![0x90; listing[0].bytes.len()];
    rig.process.write_memory(wave.id, Lane(0), Address::generic(wave.pc.0), &nops).unwrap();
    assert_eq!(rig.process.read_bytes(wave.id, Lane(0), Address::generic(wave.pc.0), nops.len()), Ok(nops));
    while let Event::Stopped = rig.run(Resume::All) {}
    assert_eq!((counter.hits(), rig.printed("visits: ")), (3, 0));
}

#[test]
fn every_listed_register_reads_and_part_of_one_is_written() {
    let mut rig = Rig::launch(&["hot", "1"]);
    let wave = rig.run_to("at_repeat");
    for info in rig.process.registers(wave.id, wave.pc).unwrap().into_iter().flat_map(|group| group.registers) {
        let column = rig.process.read_register(wave.id, wave.active, info.register);
        assert_eq!(column.get(Lane(0)).map(<[u8]>::len), Ok(info.size), "{}", info.name);
    }
    let (rcx, xmm1, mxcsr) = (Register(2), Register(18), Register(64));
    rig.process.write_register(wave.id, Lane(0), rcx, 1, &[1]).unwrap();
    rig.process.write_register(wave.id, Lane(0), xmm1, 0, &[7; 16]).unwrap();
    assert!(rig.process.write_register(wave.id, Lane(0), rcx, 7, &[0; 2]).is_err());
    let word = |register| rig.process.read_register(wave.id, wave.active, register).word(Lane(0)).unwrap();
    assert_eq!([rcx, xmm1, mxcsr].map(word), [0x120, 0x0707_0707_0707_0707, 0x1f80]);
}

#[test]
fn data_takes_no_trap() {
    let mut rig = Rig::launch(&["hot", "1"]);
    let judge = rig.trap("at_push", false);
    assert_eq!(rig.process.set_trap(symbol("visits"), judge), Err(Error::NoInstruction(symbol("visits"))));
}
