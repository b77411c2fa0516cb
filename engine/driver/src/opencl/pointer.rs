//! Allocations that the program holds by pointer. SVM and Intel's USM are two interfaces to them.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::device::{Device, max_allocation};
use super::error::*;
use super::ffi::{Address, In};
use super::handle::Handle;
use super::schedule::{Enqueue, Work};
use super::transfer;
use crate::heap::Block;
use crate::lock::Lock;
use crate::process::process;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Svm,
    Host,
    Device,
    Shared,
}

pub struct Allocation {
    pub block: Block,
    pub kind: Kind,
    pub flags: u64,
    /// Null if it was made for no device in particular.
    pub device: Handle<Device>,
}

/// The allocations of a context, by address.
#[derive(Default)]
pub struct Pointers(Lock<BTreeMap<Address, Arc<Allocation>>>);

pub fn allocate_block(size: u64, alignment: u32, read_only: bool) -> Result<Block> {
    require((1..=max_allocation()).contains(&size), CL_INVALID_BUFFER_SIZE)?;
    require(alignment == 0 || alignment.is_power_of_two(), CL_INVALID_VALUE)?;
    Block::allocate(size, alignment.into(), read_only)
        .map_err(|cause| CL_OUT_OF_RESOURCES.reported("An allocation", cause))
}

impl Pointers {
    pub fn add(&self, allocation: Allocation) -> Address {
        let address = Address::in_arena(allocation.block.span);
        self.0.lock().insert(address, Arc::new(allocation));
        address
    }

    /// The allocation that holds the byte at `address`.
    pub fn find(&self, address: Address) -> Option<Arc<Allocation>> {
        let all = self.0.lock();
        let (_, allocation) = all.range(..=address).next_back()?;
        allocation.block.span.holds(address.span(1)).then(|| allocation.clone())
    }

    pub fn free(&self, address: Address) -> Result<()> {
        let freed = self.0.lock().remove(&address);
        if freed.is_some() || address.is_null() {
            return Ok(());
        }
        let cause =
            format!("{:#x} is freed already, or is not the start of an allocation of this context", address.get());
        Err(CL_INVALID_VALUE.reported("Freeing memory", cause))
    }
}

/// Refuses a range that is plainly wrong. Ranges in the program's own memory cannot be checked.
pub fn check_range(action: &str, start: Address, size: u64) -> Result<()> {
    require(!start.is_null(), CL_INVALID_VALUE)?;
    let verdict = if size == 0 { Ok(()) } else { process().heap.lock().check(start.span(size)) };
    verdict.map_err(|cause| CL_INVALID_VALUE.reported(action, cause))
}

pub fn enqueue_copy(enqueue: Enqueue, kind: u32, to: Address, from: Address, size: u64) -> Result<()> {
    check_range("A copy from GPU memory", from, size)?;
    check_range("A copy to GPU memory", to, size)?;
    require(!from.span(size).overlaps(to.span(size)), CL_MEM_COPY_OVERLAP)?;
    enqueue.submit(kind, transfer::copy(from, to, size, ()))
}

pub fn filling(to: Address, pattern: In<u8>, step: u64, size: u64) -> Result<Work> {
    check_range("A fill of GPU memory", to, size)?;
    require(to.get().is_multiple_of(step), CL_INVALID_VALUE)?;
    transfer::fill(to, size, pattern, step, ())
}
