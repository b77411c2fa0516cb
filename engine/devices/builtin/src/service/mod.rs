//! The debugger's end of the link. Each connection has a thread of its own, so a program that is stopped in the middle
//! of a message holds up nobody else.

mod arena;
mod bundles;
mod client;
mod connection;
mod modules;
mod notices;
mod server;

use lanescope_simt::Gpu;
use parking_lot::Mutex;

use self::arena::AddressSpace;
use self::notices::Notices;
pub use self::server::Server;
use crate::Report;
use crate::compiler::Compiler;

type Reporter = Box<dyn Fn(Report) + Send + Sync>;

/// What all connections share.
struct Service {
    gpu: Gpu,
    addresses: AddressSpace,
    compiler: Compiler,
    notices: Mutex<Notices>,
    report: Reporter,
}
