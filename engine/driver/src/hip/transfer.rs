//! Copies and fills.

use lanescope_link::{Move, Span};

use super::error::{Code, Result};
use super::memory::mirrored;
use super::stream::Stream;
use super::{ffi, module, queue};
use crate::process::process;
use crate::trace::Trace;

/// Rows of bytes in memory.
#[derive(Clone, Copy)]
struct Rectangle {
    address: u64,
    pitch: u64,
    width: u64,
    height: u64,
}

impl Rectangle {
    const fn line(address: u64, width: u64) -> Self {
        Self { address, pitch: width, width, height: 1 }
    }

    const fn is_empty(self) -> bool {
        self.width == 0 || self.height == 0
    }

    fn rows(self) -> impl Iterator<Item = u64> {
        (0..self.height).map(move |row| self.address + row * self.pitch)
    }

    /// Whether it lies in memory that the GPU shares. It is not empty.
    fn check(self) -> Result<bool> {
        Code::InvalidValue.unless(self.address != 0, "a pointer is null")?;
        Code::InvalidPitchValue.unless(self.width <= self.pitch, "a row is wider than its pitch")?;
        let span =
            Span { address: self.address, size: self.pitch.saturating_mul(self.height - 1).saturating_add(self.width) };
        let heap = process().heap.lock();
        heap.check(span).map_err(|cause| Code::InvalidValue.because(cause))?;
        Ok(heap.covers(self.address))
    }
}

/// Only work on shared memory can be left for later: the program may reuse its own as soon as the call returns.
fn perform(stream: Option<Stream>, is_shared: bool, trace: Trace, work: impl FnOnce() + Send + 'static) -> Result {
    let work = || {
        mirrored(work);
        trace.send();
    };
    match stream {
        Some(stream) if is_shared => stream.enqueue(work).map(drop),
        _ => {
            stream.map_or(Ok(()), Stream::check)?;
            queue::drain().map(|()| work())
        }
    }
}

/// Addresses tell their own side, so the direction need only be one that exists.
fn copy_rows(to: Rectangle, from: Rectangle, direction: u32, stream: Option<Stream>) -> Result {
    Code::InvalidMemcpyDirection.unless(matches!(direction, 0..=4 | 1024), "there is no such hipMemcpyKind")?;
    if to.is_empty() {
        return Ok(());
    }
    let is_shared = to.check()? & from.check()?;
    let moves = to.rows().zip(from.rows()).map(|(row, source)| Move { to: row, from: Some(source), size: to.width });
    perform(stream, is_shared, Trace::new("hipMemcpy", moves), move || {
        to.rows().zip(from.rows()).for_each(|(row, source)| ffi::copy(row, source, to.width))
    })
}

fn copy(to: u64, from: u64, size: u64, direction: u32, stream: Option<Stream>) -> Result {
    copy_rows(Rectangle::line(to, size), Rectangle::line(from, size), direction, stream)
}

fn fill<const N: usize>(target: Rectangle, pattern: [u8; N], stream: Option<Stream>) -> Result {
    const CHUNK: usize = 1 << 12;
    if target.is_empty() {
        return Ok(());
    }
    Code::InvalidValue.unless(target.check()?, "the memory was not allocated through HIP")?;
    let moves = target.rows().map(|to| Move { to, from: None, size: target.width });
    perform(stream, true, Trace::new("hipMemset", moves), move || {
        let chunk = pattern.repeat(CHUNK / N);
        for (row, offset) in
            target.rows().flat_map(|row| (0..target.width).step_by(CHUNK).map(move |offset| (row, offset)))
        {
            ffi::write(row + offset, &chunk[..CHUNK.min((target.width - offset) as usize)]);
        }
    })
}

fn in_symbol(symbol: u64, offset: u64, size: u64) -> Result<u64> {
    let variable = module::variable(symbol)?;
    let cause = format!("{size} bytes at offset {offset} do not fit the variable's {}", variable.size);
    Code::InvalidValue.unless(offset.saturating_add(size) <= variable.size, &cause).map(|()| variable.address + offset)
}

const ANY_DIRECTION: u32 = 4;

/// Exports each function twice: as it is, and with a stream as its last parameter.
macro_rules! transfers {
    ($($($name:ident)|+ & $($later:ident)|+ ($($parameter:ident: $kind:ty),*) $stream:ident => $body:expr;)*) => {
        api! {$(
            fn $($name)|+ ($($parameter: $kind),*) {
                let $stream = None;
                $body
            }

            fn $($later)|+ ($($parameter: $kind,)* stream: Stream) {
                let $stream = Some(stream);
                $body
            }
        )*}
    };
}

transfers! {
    hipMemcpy | hipMemcpy_spt & hipMemcpyAsync | hipMemcpyAsync_spt
        (to: u64, from: u64, size: u64, direction: u32) stream => copy(to, from, size, direction, stream);
    hipMemcpyHtoD | hipMemcpyDtoH | hipMemcpyDtoD & hipMemcpyHtoDAsync | hipMemcpyDtoHAsync | hipMemcpyDtoDAsync
        (to: u64, from: u64, size: u64) stream => copy(to, from, size, ANY_DIRECTION, stream);
    hipMemcpy2D | hipMemcpy2D_spt & hipMemcpy2DAsync | hipMemcpy2DAsync_spt
        (to: u64, pitch: u64, from: u64, from_pitch: u64, width: u64, height: u64, direction: u32) stream => {
            let target = Rectangle { address: to, pitch, width, height };
            copy_rows(target, Rectangle { address: from, pitch: from_pitch, ..target }, direction, stream)
        };
    hipMemcpyToSymbol | hipMemcpyToSymbol_spt & hipMemcpyToSymbolAsync | hipMemcpyToSymbolAsync_spt
        (symbol: u64, from: u64, size: u64, offset: u64, direction: u32) stream =>
            copy(in_symbol(symbol, offset, size)?, from, size, direction, stream);
    hipMemcpyFromSymbol | hipMemcpyFromSymbol_spt & hipMemcpyFromSymbolAsync | hipMemcpyFromSymbolAsync_spt
        (to: u64, symbol: u64, size: u64, offset: u64, direction: u32) stream =>
            copy(to, in_symbol(symbol, offset, size)?, size, direction, stream);
    hipMemset | hipMemset_spt | hipMemsetD8 & hipMemsetAsync | hipMemsetAsync_spt | hipMemsetD8Async
        (to: u64, value: u32, size: u64) stream => fill(Rectangle::line(to, size), [value as u8], stream);
    hipMemsetD16 & hipMemsetD16Async (to: u64, value: u16, count: u64) stream =>
        fill(Rectangle::line(to, count.saturating_mul(2)), value.to_le_bytes(), stream);
    hipMemsetD32 & hipMemsetD32Async (to: u64, value: u32, count: u64) stream =>
        fill(Rectangle::line(to, count.saturating_mul(4)), value.to_le_bytes(), stream);
    hipMemset2D | hipMemset2D_spt & hipMemset2DAsync | hipMemset2DAsync_spt
        (address: u64, pitch: u64, value: u32, width: u64, height: u64) stream =>
            fill(Rectangle { address, pitch, width, height }, [value as u8], stream);
}

api! {
    fn hipMemcpyWithStream(to: u64, from: u64, size: u64, direction: u32, stream: Stream) {
        stream.check().and_then(|()| copy(to, from, size, direction, None))
    }
}
