//! Drives a process as the engine would.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};

use lanescope_host::{Doorbell, Launch, Process};
use lanescope_target::{
    Access, Backend, Control, Event, ExitStatus, Inspect, Judge, Lane, LaneMask, Lead, Others, Pc, Resume, Stride,
    Watcher, Wave, WaveId,
};
use object::{Object, ObjectSymbol};

/// The labelled instructions of `kinds`, in the order in which they run.
pub const KINDS: [&str; 7] = ["at_push", "at_relative", "at_call", "at_syscall", "at_repeat", "at_branch", "at_return"];

pub static RACES: LazyLock<PathBuf> = LazyLock::new(|| build("races"));
pub static CALLEES: LazyLock<PathBuf> = LazyLock::new(|| build("callees"));

/// At a fixed address, so that its symbols need no base.
fn build(name: &str) -> PathBuf {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../../fixtures/host/{name}.c"));
    let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    let built = Command::new("cc").args(["-g", "-no-pie", "-pthread", "-o"]).args([&program, &source]).status();
    assert!(built.unwrap().success());
    program
}

pub fn symbol(name: &str) -> Pc {
    symbol_in(&RACES, name)
}

pub fn symbol_in(program: &Path, name: &str) -> Pc {
    let bytes = std::fs::read(program).unwrap();
    Pc(object::File::parse(&*bytes).unwrap().symbol_by_name(name).unwrap().address())
}

pub struct Counter {
    hits: AtomicU64,
    stops: bool,
}

impl Counter {
    pub fn new(stops: bool) -> Arc<Self> {
        Arc::new(Self { hits: AtomicU64::new(0), stops })
    }

    pub fn hits(&self) -> u64 {
        self.hits.load(Ordering::Relaxed)
    }
}

impl Judge for Counter {
    fn judge(&self, _: &dyn Inspect, wave: &Wave) -> LaneMask {
        self.hits.fetch_add(1, Ordering::Relaxed);
        if self.stops { wave.active } else { LaneMask::NONE }
    }
}

impl Watcher for Counter {
    fn judge(&self, state: &dyn Inspect, wave: &Wave, _: &Access) -> LaneMask {
        Judge::judge(self, state, wave)
    }
}

pub struct Rig {
    pub process: Process,
    pub bell: Doorbell,
    pub output: String,
}

pub fn launch_of(program: &Path, args: &[&str]) -> Launch {
    Launch { program: program.into(), args: args.iter().map(Into::into).collect(), cwd: "/".into(), env: Vec::new() }
}

impl Rig {
    pub fn launch(args: &[&str]) -> Self {
        Self::launch_program(&RACES, args)
    }

    pub fn launch_program(program: &Path, args: &[&str]) -> Self {
        let bell = Doorbell::new().unwrap();
        Self::new(Process::launch(&launch_of(program, args), bell.waker()).unwrap(), bell)
    }

    pub fn new(process: Process, bell: Doorbell) -> Self {
        Self { process, bell, output: String::new() }
    }

    pub fn trap(&mut self, name: &str, stops: bool) -> Arc<Counter> {
        let counter = Counter::new(stops);
        self.process.set_trap(symbol(name), counter.clone()).unwrap();
        counter
    }

    pub fn until(&mut self, wanted: impl Fn(&Event) -> bool) -> Event {
        loop {
            let Some(event) = self.process.poll() else {
                self.bell.wait();
                continue;
            };
            match &event {
                Event::ModulesLoaded(_) => self.process.acknowledge_modules().unwrap(),
                Event::Output(_, text) => self.output += text,
                _ => {}
            }
            if wanted(&event) {
                return event;
            }
            assert!(!matches!(event, Event::Exited(_)), "{event:?} after {:?}", self.output);
        }
    }

    pub fn until_line(&mut self) {
        while !self.output.ends_with('\n') {
            self.until(|event| matches!(event, Event::Output(..)));
        }
    }

    pub fn run(&mut self, resume: Resume) -> Event {
        self.process.resume(resume).unwrap();
        self.until(|event| matches!(event, Event::Stopped | Event::LeadEnded | Event::Exited(_)))
    }

    /// The one thread that stopped the run.
    pub fn stop(&mut self, resume: Resume) -> Wave {
        let event = self.run(resume);
        assert!(matches!(event, Event::Stopped), "{event:?}");
        let mut caused: Vec<_> =
            self.process.waves().unwrap().into_iter().filter(|wave| wave.cause.is_some()).collect();
        assert_eq!(caused.len(), 1);
        caused.remove(0)
    }

    pub fn run_to(&mut self, name: &str) -> Wave {
        self.trap(name, true);
        let wave = self.stop(Resume::All);
        self.process.clear_trap(symbol(name)).unwrap();
        wave
    }

    pub fn finish(&mut self) -> ExitStatus {
        match self.run(Resume::All) {
            Event::Exited(status) => status,
            other => panic!("{other:?} with {:x?}", self.process.waves()),
        }
    }

    pub fn printed(&self, label: &str) -> u64 {
        self.output.lines().find_map(|line| line.strip_prefix(label)?.parse().ok()).expect(&self.output)
    }
}

pub fn lead(wave: WaveId, stride: Stride, others: Others) -> Resume {
    Resume::Lead(Lead { wave, lane: Lane(0), stride }, others)
}
