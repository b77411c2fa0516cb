//! The back ends of one run of a program, and the code that is loaded in them.

use std::sync::Arc;

use lanescope_symbols::Module;
use lanescope_target::{
    Address, Allocation, Backend, CallStack, Column, Control, Device, Host, Inspect, LaneMask, Pc, Register, Space,
    WaveId, patience,
};

use crate::code::module_at;
use crate::platform::Builtin;
use crate::thread::BySide;
use crate::{Error, Result, Side};

/// The fields drop in order: the program must end before its GPU does.
#[derive(Default)]
pub(crate) struct Debuggee {
    pub host: Option<Box<dyn Host>>,
    pub gpu: Option<Box<dyn Device>>,
    pub builtin: Option<Builtin>,
    pub modules: BySide<Vec<Arc<Module>>>,
}

impl Debuggee {
    pub fn backend(&self, side: Side) -> Option<&dyn Backend> {
        match side {
            Side::Host => Some(self.host.as_deref()?),
            Side::Gpu => Some(self.gpu.as_deref()?),
        }
    }

    pub fn backend_mut(&mut self, side: Side) -> Option<&mut dyn Backend> {
        match side {
            Side::Host => Some(self.host.as_deref_mut()?),
            Side::Gpu => Some(self.gpu.as_deref_mut()?),
        }
    }

    pub fn control(&mut self, side: Side) -> Result<&mut dyn Control> {
        patience::commit();
        self.backend_mut(side).ok_or(Error::NoProgram)?.control().ok_or(Error::Dump)
    }

    pub fn state(&self, side: Side) -> Result<State<'_>> {
        let backend = self.backend(side).ok_or(Error::NoSuchThread)?;
        Ok(State { backend, gpu: self.gpu.as_deref().filter(|_| side == Side::Host) })
    }

    pub fn all_modules(&self) -> impl Iterator<Item = (Side, &Arc<Module>)> {
        Side::BOTH.into_iter().flat_map(|side| self.modules[side].iter().map(move |module| (side, module)))
    }

    pub fn is_builtin_driver(&self, module: &Module) -> bool {
        self.builtin.as_ref().zip(module.path()).is_some_and(|(gpu, path)| path.starts_with(gpu.library_folder()))
    }

    /// Editors name an instruction by its address alone. No device code lies where the host has any.
    pub fn side_of(&self, pc: Pc) -> Side {
        if module_at(&self.modules[Side::Gpu], pc).is_some() { Side::Gpu } else { Side::Host }
    }
}

/// Global memory is the same for every wave, and through this id nothing else can be reached.
const NO_WAVE: WaveId = WaveId(u64::MAX);

/// A back end's state. On the host it also knows the GPU's memory, so that device pointers have a length and contents.
#[derive(Clone, Copy)]
pub(crate) struct State<'a> {
    pub backend: &'a dyn Backend,
    gpu: Option<&'a dyn Device>,
}

impl Inspect for State<'_> {
    fn read_register(&self, wave: WaveId, lanes: LaneMask, register: Register) -> Column {
        tracing::debug!("read a register of wave {}", wave.0);
        self.backend.read_register(wave, lanes, register)
    }

    fn read_memory(&self, wave: WaveId, lanes: LaneMask, space: Space, offsets: &[u64], size: usize) -> Column {
        tracing::debug!("read {size} bytes of wave {}", wave.0);
        let own = self.backend.read_memory(wave, lanes, space, offsets, size);
        let on_gpu = self
            .gpu
            .filter(|_| own.valid().is_empty())
            .map(|gpu| gpu.read_memory(NO_WAVE, lanes, Space::Global, offsets, size));
        on_gpu.filter(|column| !column.valid().is_empty()).unwrap_or(own)
    }

    fn call_stacks(&self, wave: WaveId) -> Option<Vec<CallStack>> {
        tracing::debug!("read the stacks of wave {}", wave.0);
        self.backend.call_stacks(wave)
    }

    fn allocation(&self, wave: Option<WaveId>, address: Address) -> Option<Allocation> {
        match self.gpu {
            Some(gpu) => gpu.allocation(None, address),
            None => self.backend.allocation(wave, address),
        }
    }
}
