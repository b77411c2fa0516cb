//! Data breakpoints. The hardware watches a few aligned ranges of global memory, and stops a wave after its access.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use lanescope_target::{Access, Error, LaneMask, Pc, Result, Space, Watch, WatchId, Watcher, WaveId};

use crate::api::{Handle, Process, Status, View, WatchKind};
use crate::fault;
use crate::state::{Resident, State};

/// A copy is kept of all that is watched.
const LARGEST: u64 = 1 << 26;

struct Watched {
    watch: Watch,
    watcher: Arc<dyn Watcher>,
    watchpoints: Vec<Handle>,
    /// The memory as it was last seen.
    bytes: Vec<u8>,
}

#[derive(Default)]
pub struct Watches {
    all: BTreeMap<WatchId, Watched>,
    /// The watchpoints of each stop that has yet to be judged.
    pub triggered: BTreeMap<WaveId, Vec<Handle>>,
}

/// What is known of the access that stopped a wave.
struct Touch {
    lanes: LaneMask,
    is_write: bool,
    pc: Pc,
    /// Within the watched memory, the lowest lane's first.
    parts: Vec<Range<usize>>,
}

impl Watches {
    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn set(&mut self, state: &State, id: WatchId, watch: Watch, watcher: Arc<dyn Watcher>) -> Result<()> {
        if let Some(known) = self.all.get_mut(&id).filter(|known| known.watch == watch) {
            known.watcher = watcher;
            return Ok(());
        }
        self.clear(&state.process, id)?;
        // Generic addresses of shared and private memory lie outside the program's.
        if matches!(watch.address.space, Space::Shared | Space::Private) || watch.address.offset >> 47 != 0 {
            return Err(Error::builtin_only("data breakpoints on shared or private memory"));
        }
        if watch.size > LARGEST {
            return Err(Error::Unsupported(format!("the GPU cannot watch more than {} MiB", LARGEST >> 20)));
        }
        let mut watched = Watched { watch, watcher, watchpoints: Vec::new(), bytes: vec![0; watch.size as usize] };
        state.process.read(View::GLOBAL, watch.address.offset, &mut watched.bytes)?;
        let armed = watched.arm(&state.process);
        self.all.insert(id, watched);
        armed.or_else(|error| self.clear(&state.process, id).and(Err(error)))
    }

    pub fn clear(&mut self, process: &Process, id: WatchId) -> Result<()> {
        let watchpoints = self.all.remove(&id).into_iter().flat_map(|watched| watched.watchpoints);
        Ok(watchpoints.into_iter().try_for_each(|watchpoint| process.unwatch(watchpoint))?)
    }

    /// Takes in what the host or the user has written meanwhile.
    pub fn remember(&mut self, state: &State) {
        for Watched { watch, bytes, .. } in self.all.values_mut() {
            // Memory that has been freed is not accessed either.
            state.process.read(View::GLOBAL, watch.address.offset, bytes).ok();
        }
    }

    /// The lanes that stop.
    pub fn judge(&mut self, state: &State, wave: &Resident, is_precise: bool) -> Result<LaneMask> {
        let (triggered, mut hit) = (self.triggered.remove(&wave.row.id).unwrap_or_default(), LaneMask::NONE);
        for watched in
            self.all.values_mut().filter(|watched| watched.watchpoints.iter().any(|it| triggered.contains(it)))
        {
            let mut now = watched.bytes.clone();
            state.process.read(View::GLOBAL, watched.watch.address.offset, &mut now)?;
            let Some(Touch { lanes, is_write, pc, parts }) = watched.touch(state, wave, &now, is_precise) else {
                continue;
            };
            let (offset, old, new) = (parts[0].start as u64, &watched.bytes[parts[0].clone()], &now[parts[0].clone()]);
            let is_wanted = if is_write { watched.watch.writes } else { watched.watch.reads };
            if is_wanted {
                let access = Access { lanes, is_write, pc, offset, old: Some(old), new, is_replay: false };
                hit |= watched.watcher.judge(state, &wave.row, &access) & lanes;
            }
            parts.into_iter().for_each(|part| watched.bytes[part.clone()].copy_from_slice(&now[part]));
        }
        Ok(hit)
    }
}

impl Watched {
    fn span(&self) -> Range<u64> {
        self.watch.address.offset..self.watch.address.offset + self.watch.size
    }

    fn arm(&mut self, process: &Process) -> Result<()> {
        let kind = match (self.watch.reads, self.watch.writes) {
            (true, true) => WatchKind::All,
            (true, false) => WatchKind::Loads,
            (false, _) => WatchKind::Stores,
        };
        let mut rest = self.span();
        while !rest.is_empty() {
            let (watchpoint, covered) = process.watch(rest.clone(), kind).map_err(|status| match status {
                Status::NOT_SUPPORTED => Error::builtin_only("data breakpoints"),
                Status::NO_WATCHPOINT => {
                    Error::Failed("the GPU has no watchpoint left; remove a data breakpoint".into())
                }
                other => other.into(),
            })?;
            self.watchpoints.push(watchpoint);
            rest.start = covered.end.max(rest.start + 1);
        }
        Ok(())
    }

    /// `None` for an access that only came near. Where the lanes' addresses are lost, a write shows by its change, and
    /// a read has to be believed.
    fn touch(&self, state: &State, wave: &Resident, now: &[u8], is_precise: bool) -> Option<Touch> {
        let access = state.instruction_before(wave.row.pc).filter(|_| is_precise);
        let transfer = access.and_then(|instruction| instruction.transfer());
        let (pc, span) = (access.map_or(wave.row.pc, |instruction| instruction.pc), self.span());
        if let Some(transfer) = &transfer
            && let Some(addresses) = fault::addresses(state, wave, transfer)
        {
            let part = |address: u64| {
                let [start, end] =
                    [address, address.saturating_add(transfer.size)].map(|it| it.clamp(span.start, span.end));
                (start - span.start) as usize..(end - span.start) as usize
            };
            let touched =
                addresses.into_iter().map(|(lane, address)| (lane, part(address))).filter(|(_, part)| !part.is_empty());
            let (lanes, parts): (Vec<_>, Vec<_>) = touched.unzip();
            return (!parts.is_empty()).then(|| Touch {
                lanes: lanes.into_iter().collect(),
                is_write: transfer.is_write,
                pc,
                parts,
            });
        }
        let differs = |index: &usize| self.bytes[*index] != now[*index];
        let changed =
            (0..now.len()).find(differs).zip((0..now.len()).rfind(differs)).map(|(first, last)| first..last + 1);
        let is_write = transfer.map_or(changed.is_some() || !self.watch.reads, |transfer| transfer.is_write);
        let part = if is_write { changed? } else { 0..now.len() };
        Some(Touch { lanes: wave.row.active, is_write, pc, parts: Vec::from([part]) })
    }
}
