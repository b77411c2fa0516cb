//! Loaded code of any instruction set, as the driver sees it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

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
    kernels: Vec<KernelInfo>,
    code: Vec<Arc<dyn Kernel>>,
    /// What it has in global memory.
    pub(crate) buffers: Vec<Buffer>,
    pub(crate) unloaded: AtomicBool,
}

impl Program {
    pub(crate) fn new(
        modules: Arc<dyn Modules>,
        kernels: Vec<(KernelInfo, Arc<dyn Kernel>)>,
        buffers: Vec<Buffer>,
    ) -> Self {
        let (kernels, code) = kernels.into_iter().unzip();
        Self { modules, kernels, code, buffers, unloaded: AtomicBool::new(false) }
    }

    pub fn kernels(&self) -> &[KernelInfo] {
        &self.kernels
    }

    /// The address and size of a variable in global memory.
    pub fn variable(&self, name: &str) -> Option<(u64, u64)> {
        self.modules.variable(name)
    }

    pub(crate) fn kernel(&self, index: usize) -> Option<(&KernelInfo, &Arc<dyn Kernel>)> {
        self.kernels.get(index).zip(self.code.get(index))
    }
}

#[derive(Clone, Debug)]
pub struct KernelInfo {
    pub name: String,
    pub parameters: Vec<Parameter>,
    pub required_group_size: Option<[u64; 3]>,
    pub required_width: Option<u8>,
    /// The width that it runs at.
    pub width: u8,
    /// In bytes for each group, without what its arguments add.
    pub local_memory: u64,
    /// In bytes for each work-item.
    pub private_memory: u64,
}

#[derive(Clone, Debug)]
pub struct Parameter {
    /// May be empty.
    pub name: String,
    pub kind: ParameterKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ParameterKind {
    /// A scalar, a vector or a structure.
    Value {
        size: u64,
    },
    Global,
    Constant,
    Local,
    /// An image, sampler, pipe or queue, which the built-in GPU does not have.
    Opaque,
}
