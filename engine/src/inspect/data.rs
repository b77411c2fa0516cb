//! Watched memory: what can be watched, and an access to it in words.

use std::iter::once;

use lanescope_eval::{Format, Reader, Shape, Value, parse};
use lanescope_target::{Address, Origin, Space};

use super::Inspector;
use crate::breakpoints::Accessed;
use crate::code::{Code, call_site};
use crate::{DataTarget, Error, Focus, FrameRef, Result, Side};

/// A function may keep variables this far below the stack pointer.
const RED_ZONE: u64 = 128;
const MAX_SEARCHED_MEMBERS: u64 = 1024;
const MAX_SHOWN_ELEMENTS: u64 = 16;

impl Inspector<'_> {
    /// With `size`, so many bytes from the value's address, or from where it points.
    pub fn data_target(&self, focus: Focus, value: &Value, label: String, size: Option<u64>) -> Result<DataTarget> {
        let view = self.view(focus.thread)?;
        let reader = view.reader();
        let extent = match size {
            Some(size) => value
                .address(&reader)
                .or_else(|| value.number(&reader).map(|n| Address::generic(n.as_f64() as u64)))
                .map(|at| (at, size)),
            None => value.extent(&reader),
        };
        let (address, length) = extent
            .filter(|(_, size)| *size > 0)
            .ok_or_else(|| Error::Refused(format!("{label} is not in memory, so it cannot be watched")))?;
        let value = size.map_or_else(|| value.clone(), |size| Value::bytes(address, size, focus.lane));
        let is_on_gpu =
            self.gpu().and_then(|gpu| gpu.allocation(None, address)).is_some_and(|block| block.space == Space::Global);
        let sides = match focus.thread.side {
            Side::Host if is_on_gpu => vec![Side::Gpu, Side::Host],
            side => vec![side],
        };
        let frame = if sides == [Side::Host] { self.frame_holding(focus, address.offset)? } else { None };
        Ok(DataTarget { label, size: length, value, address, focus, sides, frame, end: Default::default() })
    }

    fn frame_holding(&self, focus: Focus, address: u64) -> Result<Option<(u64, std::sync::Arc<str>)>> {
        let pointer =
            self.evaluate(FrameRef { focus, depth: 0 }, &parse("$rsp")?)?.number(&self.view(focus.thread)?.reader());
        if pointer.is_none_or(|pointer| address.saturating_add(RED_ZONE) < pointer.as_f64() as u64) {
            return Ok(None);
        }
        let stack = self.stack(focus, usize::MAX)?;
        let holder = stack.frames.iter().filter_map(|frame| frame.frame.cfa).find(|cfa| address < *cfa);
        let outermost = stack.frames.iter().rfind(|frame| frame.frame.cfa == holder);
        Ok(holder.zip(outermost).map(|(cfa, frame)| (cfa, frame.function.clone())))
    }

    /// A variable on the stack ends with its frame, and its memory then holds other things.
    pub(crate) fn has_ended(&self, target: &DataTarget) -> bool {
        target.frame.as_ref().is_some_and(|(cfa, function)| {
            let stack = self.stack(target.focus, usize::MAX);
            !stack.is_ok_and(|stack| {
                stack.frames.iter().any(|frame| frame.frame.cfa == Some(*cfa) && frame.function == *function)
            })
        })
    }

    /// Such as `out[5] changed from 1 to 2 at kernel.cl:12, in work-item (5,0,0)`.
    pub(crate) fn describe_access(&self, focus: Focus, target: &DataTarget, access: &Accessed) -> Result<String> {
        let view = self.view(focus.thread)?;
        let reader = view.reader();
        let (label, value, offset) = narrow(&reader, target, access);
        let (label, [old, new]) = match touched_elements(&reader, &value, offset, access) {
            Some((range, texts)) => (format!("{label}, in {range},"), texts),
            None => (label, access.values().map(|bytes| show(&reader, &value, offset, bytes))),
        };
        let deed = match (access.is_write, &access.old) {
            (true, None) => format!("was first assigned, as {new},"),
            (true, Some(bytes)) if *bytes != access.new => format!("changed from {old} to {new}"),
            (true, _) => format!("was written again as {new}"),
            (false, None) => "was read before it was assigned,".to_owned(),
            (false, _) => format!("was read as {new}"),
        };
        let (own, stack) = (self.frame_at(focus.thread.side, access.pc), self.stack(focus, 1)?);
        let place = self.place(stack.telling_frame().filter(|_| own.code != Code::User).unwrap_or(&own));
        let item = view.wave.work_item(focus.lane).map(|item| format!(", in work-item {}", item.global));
        Ok(format!("{label} {deed} at {place}{}", item.unwrap_or_default()))
    }

    pub(crate) fn describe_origin(&self, label: &str, origin: &Origin) -> String {
        let at = |frame: Option<crate::StackFrame>, verb: &str| {
            frame.map(|frame| format!(", {verb} at {}", self.place(&frame))).unwrap_or_default()
        };
        match origin {
            Origin::Kernel { dispatch, writer, .. } => {
                let kernel = lanescope_eval::kernel_name(&dispatch.kernel);
                let writer = writer.as_ref().and_then(|(item, stack)| {
                    let (&pc, returns) = stack.split_first()?;
                    let own = self.users_frame(Side::Gpu, once(pc).chain(returns.iter().copied().map(call_site)));
                    let frame = own.unwrap_or_else(|| self.frame_at(Side::Gpu, pc));
                    Some(format!("work-item {item} at {}, in ", self.place(&frame)))
                });
                let launch = at(self.launch_site(dispatch), "launched");
                format!(
                    "{label} was last written by {}launch {} of {kernel}{launch}.",
                    writer.unwrap_or_default(),
                    dispatch.ordinal
                )
            }
            Origin::Host { call, stack } => {
                let frame = self.users_frame(Side::Host, stack.iter().copied().map(call_site));
                format!("{label} was last written by {call}{}.", at(frame, "called"))
            }
            Origin::Unknown(why) => format!("It is not known what wrote {label}: {why}"),
        }
    }
}

fn show(reader: &Reader, value: &Value, offset: u64, bytes: &[u8]) -> String {
    value.with_bytes(reader, offset, bytes).summary(reader, Format::default())
}

/// For an access to several elements of an array but not all, which they are, and their old and new values. A summary
/// of the whole might end before them.
fn touched_elements(reader: &Reader, array: &Value, offset: u64, access: &Accessed) -> Option<(String, [String; 2])> {
    let (Shape::Indexed(count), (_, size)) = (array.shape(reader), array.extent(reader)?) else { return None };
    let (each, length) = (size.checked_div(count).filter(|&each| each > 0)?, access.new.len() as u64);
    let (first, touched) = (offset / each, length / each);
    if !(offset.is_multiple_of(each) && length.is_multiple_of(each) && (2..count).contains(&touched)) {
        return None;
    }
    let elements = array.children(reader, first..first + touched.min(MAX_SHOWN_ELEMENTS));
    let list = |bytes: &[u8]| {
        let shown = elements.iter().zip(bytes.chunks(each as usize)).map(|(one, own)| show(reader, &one.value, 0, own));
        let rest = (touched > MAX_SHOWN_ELEMENTS).then(|| "...".to_owned());
        format!("{{{}}}", shown.chain(rest).collect::<Vec<_>>().join(", "))
    };
    let unit = if each == 1 { "bytes" } else { "elements" };
    Some((format!("{unit} {first} to {}", first + touched - 1), access.values().map(list)))
}

/// The smallest part of the target that holds all of the access, with how far into that part the access starts.
fn narrow(reader: &Reader, target: &DataTarget, access: &Accessed) -> (String, Value, u64) {
    let start = target.address.offset.wrapping_add(access.offset);
    let (mut label, mut value, mut extent) =
        (target.label.clone(), target.value.clone(), (target.address.offset, target.size));
    loop {
        let candidates = match value.shape(reader) {
            Shape::Indexed(count) if count > 0 && extent.1 >= count => {
                let index = start.wrapping_sub(extent.0) / (extent.1 / count);
                index..index + 1
            }
            Shape::Named(count) => 0..count.min(MAX_SEARCHED_MEMBERS),
            _ => 0..0,
        };
        let inner = value.children(reader, candidates).into_iter().find_map(|child| {
            let (address, size) = child.value.extent(reader)?;
            let offset = start.checked_sub(address.offset)?;
            let holds = offset.saturating_add(access.new.len() as u64) <= size && size < extent.1;
            holds.then_some((child.access.apply(&label)?, child.value, (address.offset, size)))
        });
        match inner {
            Some(inner) => (label, value, extent) = inner,
            None => return (label, value, start.wrapping_sub(extent.0)),
        }
    }
}
