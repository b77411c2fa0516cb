//! Reading a halted program. What is read once is kept until anything moves.

mod cancel;
mod data;
mod describe;
mod lanes;
mod memory;
mod stack;
mod values;

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use lanescope_eval::Reader;
use lanescope_symbols::Module;
use lanescope_target::{Device, Dim3, Dispatch, GroupPhase, Lane, Wave, WaveId};
use rustc_hash::FxHashMap;

pub use lanes::{Cell, LaneState, Sweep};
pub use memory::{ListedInstruction, MemoryRef};
pub use stack::{FrameRef, Stack, StackFrame};
pub use values::Returned;

use crate::debuggee::{Debuggee, State};
use crate::thread::BySide;
use crate::{Error, Focus, Result, Side, Sources, Thread};

#[derive(Default)]
pub(crate) struct Snapshot {
    tables: BySide<OnceCell<lanescope_target::Result<Table>>>,
    /// With the waves that the GPU's first table left unread.
    whole_table: OnceCell<lanescope_target::Result<Table>>,
    /// A read that was given up may still have finished, after which the GPU calls nothing unread.
    wants_whole_table: std::cell::Cell<bool>,
    stacks: RefCell<HashMap<Thread, Vec<Rc<Stack>>>>,
    /// The tables from just before a stride, in which few waves move.
    before_stride: BySide<RefCell<Option<Table>>>,
}

impl Snapshot {
    pub fn forget(&mut self, side: Side) {
        self.tables[side].take();
        self.before_stride[side].take();
        if side == Side::Gpu {
            self.whole_table.take();
            self.wants_whole_table.set(false);
        }
        self.forget_stacks();
    }

    pub fn begin_stride(&mut self, side: Side) {
        let table = self.tables[side].take().and_then(std::result::Result::ok);
        self.forget(side);
        *self.before_stride[side].get_mut() = table;
    }

    /// Forgets all but what [`Snapshot::begin_stride`] has kept.
    pub fn end_stride(&mut self) {
        *self = Self { before_stride: std::mem::take(&mut self.before_stride), ..Self::default() };
    }

    pub fn forget_stacks(&mut self) {
        self.stacks.get_mut().clear();
    }
}

#[derive(Default)]
struct Table {
    waves: Vec<Wave>,
    rows: FxHashMap<WaveId, usize>,
}

/// How the user sees each thread.
#[derive(Default)]
pub(crate) struct Viewpoints {
    /// The lane that each wave remembers.
    pub lanes: HashMap<Thread, Lane>,
    /// How many inlined calls a thread stands at the very start of, and is shown outside of.
    pub hidden: HashMap<Thread, usize>,
}

#[derive(Clone, Copy)]
pub struct Inspector<'a> {
    pub(crate) debuggee: &'a Debuggee,
    pub(crate) snapshot: &'a Snapshot,
    pub(crate) viewpoints: &'a Viewpoints,
    pub(crate) tracer: &'a crate::api::Tracer,
    pub(crate) skips_trampolines: bool,
    pub sources: &'a Sources,
}

/// One thread's state, through which its values are read.
#[derive(Clone, Copy)]
pub struct View<'a> {
    state: State<'a>,
    pub wave: &'a Wave,
    modules: &'a [Arc<Module>],
}

impl View<'_> {
    pub fn reader(&self) -> Reader<'_> {
        Reader { state: &self.state, wave: self.wave, modules: self.modules }
    }

    pub(crate) fn position(&self, lane: Lane) -> crate::step::Position {
        crate::step::Position::read(self.modules, &self.state, self.wave, lane)
    }
}

/// Where a work-item is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Residence {
    Resident(Focus),
    Waiting,
    Finished,
    /// Not resident, and the device cannot tell why.
    Absent,
}

impl<'a> Inspector<'a> {
    fn table(&self, side: Side) -> Result<&'a Table> {
        let whole = self.snapshot.whole_table.get().filter(|_| side == Side::Gpu);
        let table = whole.unwrap_or_else(|| self.snapshot.tables[side].get_or_init(|| self.read_table(side)));
        table.as_ref().map_err(|error| error.clone().into())
    }

    fn read_table(&self, side: Side) -> lanescope_target::Result<Table> {
        tracing::debug!("read the wave table of the {side:?}");
        let Some(backend) = self.debuggee.backend(side) else { return Ok(Table::default()) };
        if let Some(mut table) = self.snapshot.before_stride[side].take()
            && backend.refresh_waves(&mut table.waves)
        {
            let gist = |wave: &Wave| (wave.id, wave.pc, wave.live, wave.active, wave.at_barrier, wave.cause.is_some());
            debug_assert!(backend.waves().is_ok_and(|waves| waves.iter().map(gist).eq(table.waves.iter().map(gist))));
            return Ok(table);
        }
        let waves = backend.waves()?;
        let rows = waves.iter().enumerate().map(|(row, wave)| (wave.id, row)).collect();
        Ok(Table { waves, rows })
    }

    /// How many of the GPU's waves [`Inspector::waves`] leaves out.
    pub fn unread_waves(&self) -> usize {
        self.gpu().map_or(0, |gpu| gpu.unread_waves())
    }

    /// Every wave of the GPU, which on some costs far more than those that a stop shows.
    pub fn all_waves(&self) -> Result<&'a [Wave]> {
        if let Some(gpu) = self.gpu().filter(|gpu| self.snapshot.wants_whole_table.get() || gpu.unread_waves() > 0) {
            self.snapshot.wants_whole_table.set(true);
            self.snapshot
                .whole_table
                .get_or_init(|| gpu.read_waves(usize::MAX).and_then(|()| self.read_table(Side::Gpu)));
        }
        self.waves(Side::Gpu)
    }

    /// In launch order.
    pub fn waves(&self, side: Side) -> Result<&'a [Wave]> {
        Ok(&self.table(side)?.waves)
    }

    pub fn wave(&self, thread: Thread) -> Result<&'a Wave> {
        let table = self.table(thread.side)?;
        table.rows.get(&thread.wave).map(|row| &table.waves[*row]).ok_or(Error::NoSuchThread)
    }

    pub fn view(&self, thread: Thread) -> Result<View<'a>> {
        let wave = self.wave(thread)?;
        Ok(View { state: self.debuggee.state(thread.side)?, wave, modules: &self.debuggee.modules[thread.side] })
    }

    pub fn gpu(&self) -> Option<&'a dyn Device> {
        self.debuggee.gpu.as_deref()
    }

    /// The lane that the thread remembers, or else its most telling one.
    pub fn focus(&self, thread: Thread) -> Result<Focus> {
        let wave = self.wave(thread)?;
        let remembered = self.viewpoints.lanes.get(&thread).copied().filter(|lane| wave.live.contains(*lane));
        let telling = [wave.hit(), wave.active, wave.live].into_iter().find_map(|lanes| (lanes & wave.live).lowest());
        Ok(thread.lane(remembered.or(telling).unwrap_or_default()))
    }

    /// The dispatch of `thread`, or for a host thread the oldest one that is running.
    pub fn dispatch_near(&self, thread: Thread) -> Result<Arc<Dispatch>> {
        let mut waves = self.wave(thread).into_iter().chain(self.waves(Side::Gpu)?);
        let resident = waves.find_map(|wave| Some(wave.placement.as_ref()?.dispatch.clone()));
        let latest = || Some(self.gpu()?.dispatches().pop()?.dispatch);
        resident.or_else(latest).ok_or_else(|| Error::Refused("no kernel has been launched yet".to_owned()))
    }

    pub fn find_item(&self, dispatch: &Dispatch, global: Dim3) -> Result<Residence> {
        if !dispatch.has_geometry() {
            return Err(Error::Refused("the GPU does not tell this launch's work-item ids".to_owned()));
        }
        let Some((group, _)) = dispatch.split(global) else {
            let last = dispatch
                .global_offset
                .zip(dispatch.global_size, |first, size| first.wrapping_add(size).wrapping_sub(1));
            let (kernel, first) = (lanescope_eval::kernel_name(&dispatch.kernel), dispatch.global_offset);
            return Err(Error::Refused(format!(
                "{kernel} has no work-item {global}; its ids run from {first} to {last}"
            )));
        };
        let is_ours = |wave: &&Wave| wave.placement.as_ref().is_some_and(|at| at.dispatch.id == dispatch.id);
        let found = self.all_waves()?.iter().filter(is_ours).find_map(|wave| Some((wave, wave.lane_of(global)?)));
        Ok(match found {
            Some((wave, lane)) if wave.live.contains(lane) => Residence::Resident(Thread::gpu(wave.id).lane(lane)),
            Some(_) => Residence::Finished,
            None => match self.gpu().ok_or(Error::NotOnGpu)?.group_phase(dispatch.id, group) {
                GroupPhase::Waiting => Residence::Waiting,
                GroupPhase::Resident | GroupPhase::Finished => Residence::Finished,
                GroupPhase::Absent => Residence::Absent,
            },
        })
    }

    /// The resident waves of the same group as `thread`, itself included.
    pub fn group_of(&self, thread: Thread) -> Result<Vec<&'a Wave>> {
        let group = |wave: &Wave| wave.placement.as_ref().map(|at| (at.dispatch.id, at.group));
        let own = group(self.wave(thread)?).ok_or(Error::NotOnGpu)?;
        Ok(self.all_waves()?.iter().filter(|wave| group(wave) == Some(own)).collect())
    }
}
