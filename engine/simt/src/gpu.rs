//! The GPU as a program's driver sees it.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use lanescope_target::{DispatchId, Event, FindingKind, Pc};
use parking_lot::{Mutex, MutexGuard};

use crate::checks::Checks;
use crate::debug::Machine;
use crate::history::Transfer;
use crate::launch::{Launch, LaunchError, Outcome, Plan};
use crate::memory::{Buffer, MemoryError, SharedBytes};
use crate::program::Program;
use crate::schedule::Setting;
use crate::spirv::{Linked, LoadError};
use crate::spread;

const DEFAULT_WIDTH: u8 = 16;

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// One of [`WIDTHS`](crate::WIDTHS), for kernels that require none.
    pub width: Option<u8>,
    /// For each dispatch. Whole groups are resident, and always at least one.
    pub max_resident_waves: Option<u32>,
    /// Other than 0, it shuffles the order of waves.
    pub schedule_seed: u64,
    /// The most memory for going backwards under a debugger, in MiB.
    pub history_mib: u64,
    /// Beside faults and barriers, until a debugger chooses others.
    pub checks: Vec<FindingKind>,
    /// Whether everything runs through the [`Machine`], in one fixed order.
    pub debugged: bool,
}

/// A handle that any thread may use. The threads that launch kernels also run them.
#[derive(Clone)]
pub struct Gpu(Arc<Shared>);

struct Shared {
    options: Options,
    cores: usize,
    setting: Setting,
    machine: Mutex<Machine>,
    /// How many launches there have been, in all and of each kernel.
    launches: Mutex<(u64, HashMap<String, u64>)>,
    shut_down: AtomicBool,
}

impl Gpu {
    pub fn new(options: Options) -> Self {
        let setting =
            Setting { checks: Checks::of(&options.checks), seed: options.schedule_seed, ..Setting::default() };
        let machine = Mutex::new(Machine::new(setting.clone(), options.history_mib.saturating_mul(1 << 20) as usize));
        Self(Arc::new(Shared {
            options,
            cores: std::thread::available_parallelism().map_or(1, usize::from),
            setting,
            machine,
            launches: Mutex::default(),
            shut_down: AtomicBool::new(false),
        }))
    }

    pub fn max_resident_waves(&self) -> u64 {
        self.0.options.max_resident_waves.unwrap_or(crate::DEFAULT_RESIDENT_WAVES).into()
    }

    /// Waits for at most one wave's turn. Nothing runs while the guard lives.
    pub fn machine(&self) -> MutexGuard<'_, Machine> {
        self.0.machine.lock()
    }

    /// Tells the debugger's user something.
    pub fn notice(&self, text: String) {
        self.machine().report(Event::Notice(text));
    }

    pub fn register(&self, buffer: Buffer) -> Result<(), MemoryError> {
        let bytes = buffer.range();
        self.0.setting.memory.insert(buffer)?;
        if self.records_transfers() {
            self.machine().note_allocation(bytes);
        }
        Ok(())
    }

    pub fn unregister(&self, address: u64) {
        self.free(address, Vec::new());
    }

    /// `stack` holds the return addresses of the host thread that frees it.
    pub fn free(&self, address: u64, stack: Vec<Pc>) {
        self.0.setting.memory.remove(address, &stack);
    }

    /// Whether it wants to hear of copies and fills.
    pub fn records_transfers(&self) -> bool {
        self.0.options.debugged && self.0.options.history_mib > 0
    }

    pub fn note_transfer(&self, transfer: Transfer) {
        if self.records_transfers() {
            self.machine().note_transfer(transfer);
        }
    }

    /// `variables` holds [`Linked::variables_size`] bytes.
    pub fn load(&self, linked: Linked, variables: Option<SharedBytes>) -> Result<Arc<Program>, LoadError> {
        self.install(linked.load(variables.as_ref(), self.0.options.width.unwrap_or(DEFAULT_WIDTH))?)
    }

    /// Under a debugger, this waits for its acknowledgement.
    pub fn install(&self, program: Program) -> Result<Arc<Program>, LoadError> {
        let program = Arc::new(program);
        for (index, buffer) in program.buffers.iter().enumerate() {
            if let Err(error) = self.register(buffer.clone()) {
                program.buffers[..index].iter().for_each(|buffer| self.unregister(buffer.bytes.address()));
                return Err(error.into());
            }
        }
        if self.0.options.debugged {
            Machine::load(self.machine(), program.clone())?;
        }
        Ok(program)
    }

    /// Its dispatches are cancelled.
    pub fn unload(&self, program: &Arc<Program>) {
        if !program.unloaded.swap(true, Relaxed) {
            self.machine().unload(program);
            program.buffers.iter().for_each(|buffer| self.unregister(buffer.bytes.address()));
        }
    }

    /// Returns when the dispatch has ended.
    pub fn launch(&self, launch: Launch) -> Result<Outcome, LaunchError> {
        let plan = Plan::new(launch, self.max_resident_waves(), |kernel| {
            let (all, by_kernel) = &mut *self.0.launches.lock();
            let ordinal = by_kernel.entry(kernel.to_owned()).or_default();
            (*all, *ordinal) = (*all + 1, *ordinal + 1);
            (DispatchId(*all), *ordinal)
        })?;
        if self.0.options.debugged {
            return Machine::launch(self.machine(), plan);
        }
        spread::run(plan, self.0.cores, &self.0.setting, &self.0.shut_down)
    }

    /// Ends every load and launch that is waiting, and refuses later launches.
    pub fn shut_down(&self) {
        self.0.shut_down.store(true, Relaxed);
        self.machine().shut_down();
    }
}
