//! How Intel's OpenMP and SYCL runtimes reach a program-scope variable. These functions are found by name.

#![expect(non_snake_case, reason = "they have the extension's names")]

use lanescope_link::{FindVariable, Span};

use super::build::Executable;
use super::constants::*;
use super::device::Device;
use super::error::*;
use super::event::Event;
use super::ffi::{Address, In, Out, status};
use super::handle::Handle;
use super::program::Program;
use super::queue::Queue;
use super::schedule::Enqueue;
use super::transfer::{Direction, copy};
use crate::connection::call;

fn find(executable: &Executable, name: In<u8>) -> Result<Span> {
    let name = name.text().ok_or(CL_INVALID_VALUE)?;
    call(FindVariable { program: executable.id, name }).map_err(|_| CL_OUT_OF_RESOURCES)?.ok_or(CL_INVALID_ARG_VALUE)
}

pub extern "C" fn clGetDeviceGlobalVariablePointerINTEL(
    device: Handle<Device>,
    program: Handle<Program>,
    name: In<u8>,
    size: Out<u64>,
    address: Out<u64>,
) -> i32 {
    status(|| {
        device.check()?;
        let executable = program.get()?.executable()?;
        require(!address.is_null(), CL_INVALID_VALUE)?;
        let span = find(&executable, name)?;
        size.set(span.size);
        address.set(span.address);
        Ok(())
    })
}

macro_rules! exchanges {
    ($($function:ident: $direction:expr, $kind:ident;)*) => {$(
        pub extern "C" fn $function(
            queue: Handle<Queue>,
            program: Handle<Program>,
            name: In<u8>,
            blocking: u32,
            size: u64,
            offset: u64,
            host: Address,
            count: u32,
            waits: In<Handle<Event>>,
            event: Out<Handle<Event>>,
        ) -> i32 {
            status(|| {
                let enqueue = Enqueue::new(queue, count, waits, event)?.blocking(blocking);
                let executable = program.get()?.executable()?;
                let span = find(&executable, name).map_err(|error| {
                    let name = name.text().unwrap_or_default();
                    error.reported("A copy of a device variable", format!("the program has no `{name}`"))
                })?;
                let inside = offset.checked_add(size).is_some_and(|end| end <= span.size);
                require(inside && !host.is_null(), CL_INVALID_VALUE)?;
                let (from, to) = $direction.order(Address::in_arena(span).plus(offset), host);
                enqueue.submit($kind, copy(from, to, size, executable))
            })
        }
    )*};
}

exchanges! {
    clEnqueueReadGlobalVariableINTEL: Direction::Read, CL_COMMAND_READ_BUFFER;
    clEnqueueWriteGlobalVariableINTEL: Direction::Write, CL_COMMAND_WRITE_BUFFER;
}
