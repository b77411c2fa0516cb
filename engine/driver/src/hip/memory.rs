//! Allocations. Device, pinned and managed memory are all the same, as both sides can reach each of them.

use std::collections::BTreeMap;

use lanescope_link::Span;

use super::error::{Code, Result};
use super::ffi::{self, In, Out};
use super::stream::Stream;
use super::{device, queue, runtime};
use crate::heap::Block;
use crate::os;

const PITCH_ALIGNMENT: u64 = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Pinned = 1,
    Device = 2,
    Managed = 3,
}

#[derive(Default)]
pub struct Memory {
    blocks: BTreeMap<u64, (Block, Kind)>,
    registered: BTreeMap<u64, Registered>,
}

/// The program's own pages cannot be shared. Once it asks for their device address, kernels get a copy.
struct Registered {
    span: Span,
    copy: Option<Block>,
}

impl Memory {
    fn block(&self, address: u64) -> Option<(Span, Kind)> {
        let (_, (block, kind)) = self.blocks.range(..=address).next_back()?;
        (address < block.span.end()).then_some((block.span, *kind))
    }

    fn registered(&mut self, address: u64) -> Option<&mut Registered> {
        let (_, registered) = self.registered.range_mut(..=address).next_back()?;
        (address < registered.span.end()).then_some(registered)
    }

    /// Each registered range that has a copy, with the copy's address.
    fn mirrors(&self) -> impl Iterator<Item = (Span, u64)> {
        self.registered
            .values()
            .filter_map(|registered| Some((registered.span, registered.copy.as_ref()?.span.address)))
    }
}

/// Runs GPU work with the copies of registered memory up to date. Only the bytes that it changes go back.
pub fn mirrored<T>(work: impl FnOnce() -> T) -> T {
    let refresh = |(span, copy): (Span, u64)| {
        let bytes = ffi::read(span.address, span.size);
        ffi::write(copy, &bytes);
        (copy, bytes)
    };
    let before: BTreeMap<_, _> = runtime().memory.lock().mirrors().map(refresh).collect();
    let result = work();
    for (span, copy) in runtime().memory.lock().mirrors() {
        let pairs = ffi::read(copy, span.size).into_iter().zip(before.get(&copy).into_iter().flatten());
        for (address, (new, _)) in (span.address..).zip(pairs).filter(|(_, (new, old))| new != *old) {
            ffi::write(address, &[new]);
        }
    }
    result
}

pub fn block(size: u64, alignment: u64) -> Result<Block> {
    Block::allocate(size, alignment, false).map_err(|cause| Code::OutOfMemory.because(cause))
}

fn allocate(out: Out<u64>, size: u64, kind: Kind) -> Result {
    out.put(0)?;
    if size > 0 {
        let block = block(size, 0)?;
        out.put(block.span.address)?;
        runtime().memory.lock().blocks.insert(block.span.address, (block, kind));
    }
    Ok(())
}

fn take(address: u64) -> Result<Option<Block>> {
    let block = runtime().memory.lock().blocks.remove(&address).map(|(block, _)| block);
    let cause = format!("{address:#x} is not the start of an allocation, or is freed already");
    Code::InvalidValue.unless(block.is_some() || address == 0, &cause).map(|()| block)
}

pub fn reset() {
    drop(std::mem::take(&mut *runtime().memory.lock()));
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
struct PointerAttributes {
    kind: i32,
    device: i32,
    on_device: u64,
    on_host: u64,
    is_managed: i32,
    flags: u32,
}

api! {
    fn hipMalloc(out: Out<u64>, size: u64) {
        allocate(out, size, Kind::Device)
    }

    fn hipExtMallocWithFlags(out: Out<u64>, size: u64, _flags: u32) {
        allocate(out, size, Kind::Device)
    }

    fn hipMallocAsync(out: Out<u64>, size: u64, stream: Stream) {
        stream.check().and_then(|()| allocate(out, size, Kind::Device))
    }

    fn hipMallocPitch | hipMemAllocPitch(out: Out<u64>, pitch: Out<u64>, width: u64, height: u64) {
        let row = width.checked_next_multiple_of(PITCH_ALIGNMENT).unwrap_or(width);
        pitch.put(row)?;
        allocate(out, row.saturating_mul(height), Kind::Device)
    }

    fn hipMallocManaged(out: Out<u64>, size: u64, _flags: u32) {
        allocate(out, size, Kind::Managed)
    }

    fn hipHostMalloc | hipHostAlloc | hipMallocHost | hipMemAllocHost(out: Out<u64>, size: u64) {
        allocate(out, size, Kind::Pinned)
    }

    fn hipFree | hipHostFree | hipFreeHost(address: u64) {
        let health = queue::drain();
        take(address).and(health)
    }

    fn hipFreeAsync(address: u64, stream: Stream) {
        stream.check()?;
        let block = take(address)?.inspect(Block::blame_free);
        stream.enqueue(|| drop(block)).map(drop)
    }

    fn hipHostRegister(address: u64, size: u64, _flags: u32) {
        Code::InvalidValue.unless(address != 0 && size != 0, "the range is empty or null")?;
        let (span, mut memory) = (Span { address, size }, runtime().memory.lock());
        let is_new = !memory.registered.values().any(|other| other.span.overlaps(span));
        Code::HostMemoryAlreadyRegistered.unless(is_new, "the range overlaps a registered one")?;
        memory.registered.insert(address, Registered { span, copy: None });
        Ok(())
    }

    fn hipHostUnregister(address: u64) {
        let health = queue::drain();
        let found = runtime().memory.lock().registered.remove(&address);
        Code::HostMemoryNotRegistered.unless(found.is_some(), "no registered range starts there").and(health)
    }

    fn hipHostGetDevicePointer(out: Out<u64>, address: u64, _flags: u32) {
        let mut memory = runtime().memory.lock();
        if memory.block(address).is_some() {
            return out.put(address);
        }
        let Registered { span, copy } =
            memory.registered(address).ok_or_else(|| Code::InvalidValue.because("the memory is neither pinned nor registered"))?;
        let block = copy.take().map_or_else(|| block(span.size, 0), Ok)?;
        out.put(copy.insert(block).span.address + (address - span.address))
    }

    fn hipPointerGetAttributes(out: Out<PointerAttributes>, address: u64) {
        let mut memory = runtime().memory.lock();
        let kind = memory.block(address).map(|(_, kind)| kind);
        let on_device = if kind.is_some() { address } else { 0 };
        let kind = kind.or(memory.registered(address).map(|_| Kind::Pinned));
        // HIP 5 numbers the kinds otherwise, and has none for plain memory.
        let number = match (kind, device::major_version()) {
            (None, 5) => return Err(Code::InvalidValue.into()),
            (Some(kind), 5) => (kind == Kind::Device).into(),
            _ => kind.map_or(0, |kind| kind as i32),
        };
        let on_host = if kind == Some(Kind::Device) { 0 } else { address };
        let is_managed = (kind == Some(Kind::Managed)).into();
        out.put(PointerAttributes { kind: number, on_device, on_host, is_managed, ..PointerAttributes::default() })
    }

    fn hipMemGetAddressRange(start: Out<u64>, size: Out<u64>, address: u64) {
        let (span, _) = runtime().memory.lock().block(address).ok_or(Code::NotFound)?;
        start.put_if_wanted(span.address).and(size.put_if_wanted(span.size))
    }

    fn hipMemGetInfo(free: Out<u64>, total: Out<u64>) {
        let used = runtime().memory.lock().blocks.values().map(|(block, _)| block.span.size).sum();
        free.put_if_wanted(os::physical_memory().saturating_sub(used)).and(total.put_if_wanted(os::physical_memory()))
    }

    /// There is nowhere to move memory to, so advice has nothing to change.
    fn hipMemAdvise | hipMemPrefetchAsync(memory: In<u8>) {
        memory.bytes(0).map(drop)
    }
}
