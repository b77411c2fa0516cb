//! Buffers and sub-buffers.

use std::sync::Arc;

use lanescope_link::{Move, Span};

use super::constants::*;
use super::context::Context;
use super::device::{BASE_ALIGNMENT, max_allocation};
use super::error::*;
use super::ffi::{Address, Callback, In, Out, Properties, UserData, create, status};
use super::handle::{Handle, Identity, Object, publish};
use super::info::{Info, answer};
use super::map::Mapped;
use super::pointer::{Allocation, Kind};
use crate::heap::Block;
use crate::lock::Lock;
use crate::trace::Trace;

pub const KERNEL_ACCESS: u64 = CL_MEM_READ_WRITE | CL_MEM_WRITE_ONLY | CL_MEM_READ_ONLY;
const HOST_ACCESS: u64 = CL_MEM_HOST_WRITE_ONLY | CL_MEM_HOST_READ_ONLY | CL_MEM_HOST_NO_ACCESS;
const HOST_POINTER: u64 = CL_MEM_USE_HOST_PTR | CL_MEM_ALLOC_HOST_PTR | CL_MEM_COPY_HOST_PTR;

pub struct Buffer {
    pub id: Identity<Self>,
    pub context: Arc<Context>,
    flags: u64,
    properties: Properties,
    /// Where kernels see it.
    pub span: Span,
    /// With `CL_MEM_USE_HOST_PTR`, the program's own copy, which mapping and unmapping keep in step. Else null.
    pub host: Address,
    storage: Storage,
    pub mapped: Lock<Vec<Mapped>>,
}

enum Storage {
    Own { _block: Block },
    Pointer(Arc<Allocation>),
    Parent(Arc<Buffer>),
}

impl Object for Buffer {
    const INVALID: Error = CL_INVALID_MEM_OBJECT;
}

impl Handle<Buffer> {
    pub fn get_in(self, context: &Context) -> Result<Arc<Buffer>> {
        let buffer = self.get()?;
        context.check_same(&buffer.context).map(|()| buffer)
    }
}

impl Buffer {
    /// The address of a range that has to lie inside.
    pub fn range(&self, offset: u64, size: u64) -> Result<Address> {
        require(offset.checked_add(size).is_some_and(|end| end <= self.span.size), CL_INVALID_VALUE)?;
        Ok(Address::in_arena(self.span).plus(offset))
    }

    pub fn check_host_access(&self, reads: bool, writes: bool) -> Result<()> {
        let unreadable = self.flags & (CL_MEM_HOST_WRITE_ONLY | CL_MEM_HOST_NO_ACCESS) != 0;
        let unwritable = self.flags & (CL_MEM_HOST_READ_ONLY | CL_MEM_HOST_NO_ACCESS) != 0;
        require(!(reads && unreadable || writes && unwritable), CL_INVALID_OPERATION)
    }

    fn parent(&self) -> Option<&Self> {
        if let Storage::Parent(parent) = &self.storage { Some(parent) } else { None }
    }

    fn is_svm(&self) -> bool {
        match &self.storage {
            Storage::Own { .. } => false,
            Storage::Pointer(allocation) => allocation.kind == Kind::Svm,
            Storage::Parent(parent) => parent.is_svm(),
        }
    }
}

/// Checks that only `allowed` flags are given, and at most one of each group.
pub fn check_flags(flags: u64, allowed: u64) -> Result<()> {
    let groups = [
        KERNEL_ACCESS,
        HOST_ACCESS,
        CL_MEM_USE_HOST_PTR | CL_MEM_ALLOC_HOST_PTR,
        CL_MEM_USE_HOST_PTR | CL_MEM_COPY_HOST_PTR,
    ];
    require(flags & !allowed == 0 && groups.iter().all(|group| (flags & group).count_ones() <= 1), CL_INVALID_VALUE)
}

fn new_buffer(
    context: Arc<Context>,
    properties: Properties,
    flags: u64,
    size: u64,
    given: Address,
) -> Result<Handle<Buffer>> {
    check_flags(flags, KERNEL_ACCESS | HOST_ACCESS | HOST_POINTER)?;
    require((1..=max_allocation()).contains(&size), CL_INVALID_BUFFER_SIZE)?;
    require(given.is_null() == (flags & (CL_MEM_USE_HOST_PTR | CL_MEM_COPY_HOST_PTR) == 0), CL_INVALID_HOST_PTR)?;
    let host = if flags & CL_MEM_USE_HOST_PTR != 0 { given } else { Address::default() };
    let (span, storage) = if let Some(allocation) = context.pointers.find(host) {
        require(allocation.block.span.holds(host.span(size)), CL_INVALID_BUFFER_SIZE)?;
        (host.span(size), Storage::Pointer(allocation))
    } else {
        let block = Block::allocate(size, 0, flags & CL_MEM_READ_ONLY != 0)
            .map_err(|cause| CL_MEM_OBJECT_ALLOCATION_FAILURE.reported("Creating a buffer", cause))?;
        if !given.is_null() {
            Address::in_arena(block.span).copy_from(given, size);
            Trace::new("clCreateBuffer", [Move { to: block.span.address, from: Some(given.get()), size }]).send();
        }
        (block.span, Storage::Own { _block: block })
    };
    let flags = if flags == 0 { CL_MEM_READ_WRITE } else { flags };
    publish(|id| Buffer { id, context, flags, properties, span, host, storage, mapped: Lock::default() })
}

#[unsafe(no_mangle)]
pub extern "C" fn clCreateBuffer(
    context: Handle<Context>,
    flags: u64,
    size: u64,
    host: Address,
    code: Out<i32>,
) -> Handle<Buffer> {
    create(code, || new_buffer(context.get()?, Properties::default(), flags, size, host))
}

#[unsafe(no_mangle)]
pub extern "C" fn clCreateBufferWithProperties(
    context: Handle<Context>,
    properties: In<u64>,
    flags: u64,
    size: u64,
    host: Address,
    code: Out<i32>,
) -> Handle<Buffer> {
    create(code, || {
        new_buffer(context.get()?, Properties::read(properties, &[], CL_INVALID_PROPERTY)?, flags, size, host)
    })
}

/// A sub-buffer may narrow its parent's access, and inherits what it does not state.
fn inherit(flags: u64, parent: u64) -> Result<u64> {
    check_flags(flags, KERNEL_ACCESS | HOST_ACCESS)?;
    let mut all = parent & HOST_POINTER;
    for (group, widest, narrowest) in [(KERNEL_ACCESS, CL_MEM_READ_WRITE, 0), (HOST_ACCESS, 0, CL_MEM_HOST_NO_ACCESS)] {
        let (own, theirs) = (flags & group, parent & group);
        require([0, theirs, narrowest].contains(&own) || [0, widest].contains(&theirs), CL_INVALID_VALUE)?;
        all |= if own == 0 { theirs } else { own };
    }
    Ok(all)
}

#[unsafe(no_mangle)]
pub extern "C" fn clCreateSubBuffer(
    parent: Handle<Buffer>,
    flags: u64,
    kind: u32,
    region: In<u64>,
    code: Out<i32>,
) -> Handle<Buffer> {
    create(code, || {
        let parent = parent.get()?;
        require(parent.parent().is_none(), CL_INVALID_MEM_OBJECT)?;
        let flags = inherit(flags, parent.flags)?;
        require(kind == CL_BUFFER_CREATE_TYPE_REGION, CL_INVALID_VALUE)?;
        let [offset, size] = region.array()?;
        let span = parent.range(offset, size)?.span(size);
        require(size > 0, CL_INVALID_BUFFER_SIZE)?;
        require(offset.is_multiple_of(BASE_ALIGNMENT.into()), CL_MISALIGNED_SUB_BUFFER_OFFSET)?;
        let host = if parent.host.is_null() { parent.host } else { parent.host.plus(offset) };
        let (context, storage) = (parent.context.clone(), Storage::Parent(parent));
        publish(|id| Buffer {
            id,
            context,
            flags,
            properties: Properties::default(),
            span,
            host,
            storage,
            mapped: Lock::default(),
        })
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn clGetMemObjectInfo(
    buffer: Handle<Buffer>,
    name: u32,
    room: usize,
    value: Out<u8>,
    size: Out<usize>,
) -> i32 {
    answer(room, value, size, || {
        let object = buffer.get()?;
        Ok(match name {
            CL_MEM_TYPE => CL_MEM_OBJECT_BUFFER.into(),
            CL_MEM_FLAGS => object.flags.into(),
            CL_MEM_SIZE => object.span.size.into(),
            CL_MEM_HOST_PTR => object.host.into(),
            CL_MEM_MAP_COUNT => (object.mapped.lock().len() as u32).into(),
            CL_MEM_REFERENCE_COUNT => buffer.references()?.into(),
            CL_MEM_CONTEXT => object.context.id.handle.into(),
            CL_MEM_ASSOCIATED_MEMOBJECT => object.parent().map(|parent| parent.id.handle).unwrap_or_default().into(),
            CL_MEM_OFFSET => object.parent().map_or(0, |parent| object.span.address - parent.span.address).into(),
            CL_MEM_USES_SVM_POINTER => object.is_svm().into(),
            CL_MEM_PROPERTIES => Info::list(object.properties.0.iter().copied()),
            _ => return Err(CL_INVALID_VALUE),
        })
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn clSetMemObjectDestructorCallback(
    buffer: Handle<Buffer>,
    callback: Callback<Handle<Buffer>>,
    data: UserData,
) -> i32 {
    status(|| buffer.get()?.id.add_destructor(callback, data))
}
