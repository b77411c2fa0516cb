use lanescope_target::{Address, Control, Event, ExitStatus, Others, Resume, Stride, Watch, WatchId};

use crate::rig::{Counter, KINDS, Rig, lead, symbol};

fn watch(name: &str, size: u64) -> Watch {
    Watch { address: Address::generic(symbol(name).0), size, reads: false, writes: true, owner: None }
}

#[test]
fn every_write_of_later_threads_is_seen_once_also_under_traps() {
    for (mode, trapped) in [("threads", &[][..]), ("threads", &KINDS[..3]), ("spawn", &[]), ("timer", &KINDS[..3])] {
        let (mut rig, watcher) = (Rig::launch(&[mode]), Counter::new(false));
        rig.process.set_watch(WatchId(1), watch("visits", 8), watcher.clone()).unwrap();
        let judges: Vec<_> = trapped.iter().map(|name| rig.trap(name, false)).collect();
        assert_eq!(rig.finish(), ExitStatus::Code(0));
        assert!(judges.iter().chain([&watcher]).all(|counter| counter.hits() == rig.printed("visits: ")), "{mode}");
    }
}

#[test]
fn writes_at_the_same_moment_each_get_a_stop_and_miss_no_trap() {
    let mut rig = Rig::launch(&["threads"]);
    rig.process.set_watch(WatchId(1), watch("visits", 8), Counter::new(true)).unwrap();
    let (next, mut stops) = (rig.trap("at_call", false), 0);
    while let Event::Stopped = rig.run(Resume::All) {
        stops += 1;
    }
    assert_eq!([stops, next.hits()], [rig.printed("visits: "); 2]);
}

#[test]
fn a_write_ends_a_stride_and_a_read_watch_passes_it() {
    for (reads, end) in [(false, "at_call"), (true, "at_syscall")] {
        let mut rig = Rig::launch(&["hot", "1"]);
        let thread = rig.run_to("at_push").id;
        rig.process
            .set_watch(WatchId(1), Watch { reads, writes: !reads, ..watch("visits", 8) }, Counter::new(true))
            .unwrap();
        let mut wave = rig.stop(lead(thread, Stride::Within(symbol("kinds")..symbol("at_syscall")), Others::Hold));
        if reads {
            wave = rig.stop(lead(thread, Stride::To(vec![symbol("at_syscall")]), Others::Hold));
        }
        assert_eq!(wave.pc, symbol(end));
    }
}

#[test]
fn a_fifth_register_is_refused_until_one_is_free() {
    let mut rig = Rig::launch(&["hot", "1"]);
    let mut set = |id| rig.process.set_watch(WatchId(id), watch("visits", 8), Counter::new(false));
    assert!((1..=4).chain([4]).all(|id| set(id).is_ok()));
    assert!(set(5).unwrap_err().to_string().contains("remove another"));
    rig.process.clear_watch(WatchId(2)).unwrap();
    rig.process.set_watch(WatchId(5), watch("finished", 4), Counter::new(false)).unwrap();
}
