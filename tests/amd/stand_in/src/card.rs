//! The card, and what its driver knows of the program.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::task::Waker;

use lanescope_builtin::{Builtin, Options};
use lanescope_simt::{Failure, Gpu};
use lanescope_target::{Access, Address, Control, Device, Inspect, Judge, LaneMask, Watch, WatchId, Watcher};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::client::{Answer, Callbacks, Client, Event, Status, ensure};
use crate::settings::{SETTINGS, complain, hardship, path};
use crate::waves::Wave;

pub const RESIDENT_WAVES: u32 = 320;
pub const LOADER_BREAKPOINT: u64 = 77;
pub const TRAP: [u8; 4] = 0xbf90_0001_u32.to_le_bytes();
const SMALLEST_WATCH: u64 = 64;
const LARGEST_WATCH: u64 = 128;

#[derive(Clone, Serialize, Deserialize)]
pub struct Dispatch {
    pub entry: u64,
    pub dimensions: u32,
    pub grid: [u32; 3],
    pub group: [u16; 3],
    pub shared_size: u64,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct CodeObject {
    pub uri: String,
    pub bias: u64,
}

/// All that a dump holds.
#[derive(Default, Serialize, Deserialize)]
pub struct Tables {
    pub waves: BTreeMap<u64, Wave>,
    pub dispatches: BTreeMap<u64, Dispatch>,
    pub code_objects: BTreeMap<u64, CodeObject>,
    /// In a dump, each instruction's bytes and text.
    pub listing: BTreeMap<u64, (Vec<u8>, String)>,
}

#[derive(Clone, Copy)]
pub struct Runtime {
    pub pid: u32,
    /// The function that its loader calls around each change.
    pub hook: u64,
}

pub struct Card {
    pub builtin: Builtin,
    pub gpu: Gpu,
    _device: Box<dyn Device + Send>,
    pub callbacks: Option<Callbacks>,
    pub client: Option<Client>,
    pub runtime: Option<Runtime>,
    pub tables: Tables,
    /// The loader's own list, which the library reads only at the loader's breakpoint.
    pub loaded: BTreeMap<u64, CodeObject>,
    pub traps: HashSet<u64>,
    pub watchpoints: BTreeMap<u64, (u64, u64)>,
    pub triggered: Arc<Mutex<Vec<u64>>>,
    /// Of the waves that have faulted.
    pub failures: BTreeMap<u64, Failure>,
    /// Holding the queues suspends none. A call that needs a wave's state does, until they are released.
    pub is_suspended: bool,
    /// The waves that have ended since the queue was last suspended. The library takes them to be running.
    pub unnoticed: HashSet<u64>,
    pub has_failed: bool,
    last_handle: u64,
}

/// The card's scheduler asks no judge.
pub struct Unasked;

impl Judge for Unasked {
    fn judge(&self, _: &dyn Inspect, _: &lanescope_target::Wave) -> LaneMask {
        LaneMask::NONE
    }
}

struct Tripwire(u64, Arc<Mutex<Vec<u64>>>);

impl Watcher for Tripwire {
    fn judge(&self, _: &dyn Inspect, _: &lanescope_target::Wave, _: &Access) -> LaneMask {
        self.1.lock().push(self.0);
        LaneMask::NONE
    }
}

impl Card {
    pub fn new() -> Self {
        let options = Options { max_resident_waves: Some(RESIDENT_WAVES), ..Options::default() };
        let (builtin, device) = Builtin::debug(options, Waker::noop().clone()).unwrap();
        std::os::unix::fs::symlink(builtin.library_folder(), path("hip")).unwrap();
        Self {
            gpu: builtin.gpu().clone(),
            builtin,
            _device: device,
            callbacks: None,
            client: None,
            runtime: None,
            tables: Tables::default(),
            loaded: BTreeMap::new(),
            traps: HashSet::new(),
            watchpoints: BTreeMap::new(),
            triggered: Arc::default(),
            failures: BTreeMap::new(),
            is_suspended: false,
            unnoticed: HashSet::new(),
            has_failed: false,
            last_handle: 0,
        }
    }

    pub fn callbacks(&self) -> Answer<Callbacks> {
        self.callbacks.ok_or(Status::NotInitialized)
    }

    pub fn client(&mut self) -> Answer<&mut Client> {
        self.client.as_mut().ok_or(Status::InvalidHandle)
    }

    pub fn thawed(&mut self) -> Answer<&mut Client> {
        self.client().and_then(|client| ensure(!client.is_frozen, Status::Frozen).map(|()| client))
    }

    /// The client, if it is attached to the program that uses the card.
    pub fn debugger(&mut self) -> Option<&mut Client> {
        let pid = self.runtime?.pid;
        self.client.as_mut().filter(|client| client.pid == Some(pid) && !SETTINGS.is_restricted)
    }

    pub fn suspend(&mut self) {
        self.is_suspended = true;
        self.unnoticed.clear();
    }

    pub fn is_dump(&self) -> bool {
        self.client.as_ref().is_some_and(|client| client.pid.is_none())
    }

    pub fn attach(&mut self, id: usize) -> Answer {
        let callbacks = self.callbacks()?;
        ensure(self.client.is_none(), Status::AlreadyAttached)?;
        let mut client = Client::new(id, callbacks.pid(id));
        client.check_tracer();
        if client.pid.is_none() {
            self.load_dump(&callbacks.core_state(id)?)?;
            client.raise(Event::Runtime(1));
        }
        self.client = Some(client);
        self.announce_runtime();
        Ok(())
    }

    pub fn announce_runtime(&mut self) {
        let pid = self.runtime.map(|runtime| runtime.pid);
        if let Some(client) = self.client.as_mut().filter(|client| pid.is_some() && client.pid == pid) {
            client.raise(Event::Runtime(if SETTINGS.is_restricted { 3 } else { 1 }));
        }
    }

    pub fn detach(&mut self) -> Answer {
        self.client()?.check_tracer();
        if let Some(runtime) = self.runtime
            && self.debugger().is_some()
            && self.read_global(runtime.hook, &mut [0]).is_err()
        {
            self.forget_program();
        }
        if self.debugger().is_some() {
            if self.traps.clone().into_iter().any(|pc| self.fetch(pc).is_ok() && self.traps.contains(&pc)) {
                complain("the client detached and left a trap in the code");
            }
            self.watchpoints.clone().into_keys().try_for_each(|watchpoint| self.unwatch(watchpoint))?;
            self.tables.waves.values_mut().for_each(Wave::let_go);
        }
        self.client = None;
        Ok(())
    }

    pub fn forget_program(&mut self) {
        self.tables.waves.clone().into_keys().for_each(|wave| self.end_wave(wave));
        self.debugger().into_iter().for_each(|client| client.raise(Event::Runtime(2)));
        self.runtime = None;
        self.loaded.clear();
        self.traps.clear();
        self.tables.code_objects.clear();
    }

    pub fn next_event(&mut self) -> Answer<Option<(u64, Event)>> {
        let (callbacks, hook) = (self.callbacks()?, self.runtime.map(|runtime| runtime.hook));
        let Some(event) = self.client()?.pending.pop_front() else { return Ok(None) };
        let (id, had_breakpoint) = self.client().map(|client| (client.id, client.has_host_breakpoint))?;
        match (event, hook) {
            (Event::Runtime(1), Some(hook)) => {
                ensure((callbacks.insert_breakpoint)(id, hook, LOADER_BREAKPOINT) == 0, Status::CallbackFailed)?;
                (self.client()?.has_host_breakpoint, self.tables.code_objects) = (true, self.loaded.clone());
            }
            (Event::Runtime(2), _) if had_breakpoint => drop((callbacks.remove_breakpoint)(id, LOADER_BREAKPOINT)),
            (Event::WaveStop(wave) | Event::CommandTerminated(wave), _) => {
                self.suspend();
                self.tables.waves.entry(wave).and_modify(|wave| wave.is_seen_stopped = true);
            }
            _ => {}
        }
        self.last_handle += 1;
        let handle = self.last_handle;
        self.client()?.taken.insert(handle, event);
        Ok(Some((handle, event)))
    }

    pub fn acknowledge(&mut self, event: u64) -> Answer {
        match self.client()?.taken.remove(&event).ok_or(Status::InvalidEvent)? {
            Event::CodeObjects => self.client()?.raise(Event::BreakpointResume),
            Event::WaveStop(wave) | Event::CommandTerminated(wave) => {
                self.tables.waves.entry(wave).and_modify(|wave| wave.is_acknowledged = true);
            }
            _ => {}
        }
        Ok(())
    }

    /// Whether the thread has to stay halted.
    pub fn report_hit(&mut self, breakpoint: u64) -> Answer<bool> {
        ensure(breakpoint == LOADER_BREAKPOINT, Status::InvalidHandle)?;
        let has_changed = self.tables.code_objects != self.loaded;
        if has_changed {
            self.tables.code_objects = self.loaded.clone();
            self.client()?.raise(Event::CodeObjects);
        }
        Ok(has_changed)
    }

    pub fn watch(&mut self, address: u64, size: u64, kind: u32) -> Answer<u64> {
        self.thawed()?;
        ensure(size > 0 && (1..=4).contains(&kind), Status::InvalidArgument)?;
        ensure(SETTINGS.watchpoints > 0, Status::NotSupported)?;
        ensure(self.watchpoints.len() < SETTINGS.watchpoints, Status::NoWatchpoint)?;
        let covers = |length: &u64| address / length == (address + size - 1) / length;
        let length = Some(SMALLEST_WATCH).filter(covers).unwrap_or(LARGEST_WATCH);
        let start = address - address % length;
        if (start, length) != (address, size) {
            hardship("a watchpoint got another range");
        }
        self.last_handle += 1;
        let (handle, address) = (self.last_handle, Address::generic(start));
        let watch = Watch { address, size: length, reads: matches!(kind, 1 | 4), writes: kind != 1, owner: None };
        let tripwire = Arc::new(Tripwire(handle, self.triggered.clone()));
        self.gpu.machine().set_watch(WatchId(handle as u32), watch, tripwire).unwrap();
        self.watchpoints.insert(handle, (start, length));
        Ok(handle)
    }

    pub fn unwatch(&mut self, watchpoint: u64) -> Answer {
        self.watchpoints.remove(&watchpoint).ok_or(Status::InvalidHandle)?;
        self.gpu.machine().clear_watch(WatchId(watchpoint as u32)).unwrap();
        Ok(())
    }

    /// Each launch has a barrier's packet before its own.
    pub fn pending_packets(&self) -> (u64, u64) {
        let end = self.tables.dispatches.keys().next_back().map_or(0, |last| 2 * last);
        (self.tables.waves.values().next().map_or(end, |wave| 2 * wave.dispatch - 1), end)
    }

    pub fn ring(&self) -> Vec<u8> {
        let mut ring = vec![0; SETTINGS.packets as usize * 64];
        for (id, dispatch) in &self.tables.dispatches {
            let start = ((2 * id - 1) % SETTINGS.packets) as usize * 64;
            ring[start + 32..start + 40].copy_from_slice(&dispatch.descriptor().to_le_bytes());
        }
        ring
    }
}

impl Dispatch {
    /// Only its identity counts.
    pub fn descriptor(&self) -> u64 {
        self.entry - 64
    }
}
