//! All the state that the driver has in a process.

use crate::connection::Connections;
use crate::heap::Heap;
use crate::hip::Runtime;
use crate::lock::Lock;
use crate::opencl::Registry;
use crate::os::PerProcess;
use crate::worker::Worker;

/// A forked child starts afresh. It can use the GPU, but not through its parent's objects.
#[derive(Default)]
pub struct Process {
    pub connections: Connections,
    pub heap: Lock<Heap>,
    pub hip: Runtime,
    pub objects: Lock<Registry>,
    pub worker: Worker,
}

static PROCESS: PerProcess<Process> = PerProcess::new(forget_in_child);

extern "C" fn forget_in_child() {
    PROCESS.forget();
}

pub fn process() -> &'static Process {
    PROCESS.get()
}
