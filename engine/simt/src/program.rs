//! Loaded code of any instruction set, as the driver sees it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use lanescope_link::Signature;
use lanescope_target::ModuleId;

use crate::isa::{Kernel, Modules};
use crate::memory::Buffer;

/// Never gives one twice.
pub fn next_module_id() -> ModuleId {
    static LATEST: AtomicU64 = AtomicU64::new(0);
    ModuleId(LATEST.fetch_add(1, Ordering::Relaxed) + 1)
}

pub struct Program {
    pub(crate) modules: Arc<dyn Modules>,
    kernels: Vec<Signature>,
    code: Vec<Arc<dyn Kernel>>,
    /// What it has in global memory.
    pub(crate) buffers: Vec<Buffer>,
    pub(crate) unloaded: AtomicBool,
}

impl Program {
    pub(crate) fn new(
        modules: Arc<dyn Modules>,
        kernels: Vec<(Signature, Arc<dyn Kernel>)>,
        buffers: Vec<Buffer>,
    ) -> Self {
        let (kernels, code) = kernels.into_iter().unzip();
        Self { modules, kernels, code, buffers, unloaded: AtomicBool::new(false) }
    }

    pub fn kernels(&self) -> &[Signature] {
        &self.kernels
    }

    /// The address and size of a variable in global memory.
    pub fn variable(&self, name: &str) -> Option<(u64, u64)> {
        self.modules.variable(name)
    }

    pub(crate) fn kernel(&self, index: usize) -> Option<(&Signature, &Arc<dyn Kernel>)> {
        self.kernels.get(index).zip(self.code.get(index))
    }
}
