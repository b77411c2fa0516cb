//! The HIP runtime, for programs that were linked against versions 5, 6 or 7.

/// Exports functions whose bodies give a [`error::Result`]. Names after a `|` are the same function.
macro_rules! api {
    ($($(#[$doc:meta])* fn $($name:ident)|+ ($($parameters:tt)*) $body:block)*) => {$(
        api!(@each $($name)+; ($($parameters)*) $body);
    )*};
    (@each $($name:ident)+; $parameters:tt $body:block) => {$(
        api!(@one $name $parameters $body);
    )+};
    (@one $name:ident ($($parameter:ident: $kind:ty),* $(,)?) $body:block) => {
        #[unsafe(no_mangle)]
        extern "C" fn $name($($parameter: $kind),*) -> i32 {
            crate::hip::error::answer(stringify!($name), || $body)
        }
    };
}

mod absent;
mod device;
mod error;
mod ffi;
mod launch;
mod memory;
mod module;
mod queue;
mod stream;
mod transfer;

use crate::lock::Lock;
use crate::process::process;

/// No lock is held while the queue is waited for.
#[derive(Default)]
pub struct Runtime {
    queue: Lock<queue::Queue>,
    memory: Lock<memory::Memory>,
    modules: Lock<module::Modules>,
    streams: Lock<stream::Streams>,
    configurations: Lock<launch::Configurations>,
}

fn runtime() -> &'static Runtime {
    &process().hip
}
