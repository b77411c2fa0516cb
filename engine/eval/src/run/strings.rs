//! Compares strings with a literal.

use std::sync::{Mutex, PoisonError};

use lanescope_symbols::Places;
use lanescope_target::{Column, Lane, LaneMask};

use super::{Batch, Outcome, Run};
use crate::geometry::placement;
use crate::node::{Node, Op, Text};
use crate::scalar::bits_of;
use crate::types::{Class, ends_in_name};

const MAX_TEXT: u64 = 1 << 20;

impl Run<'_> {
    pub(super) fn kernel(self, cache: &Mutex<(String, String)>) -> Outcome<String> {
        let linkage_name = &placement(self.batch.wave)?.dispatch.kernel;
        let mut last = cache.lock().unwrap_or_else(PoisonError::into_inner);
        if last.0 != *linkage_name {
            *last = (linkage_name.clone(), crate::kernel_name(linkage_name));
        }
        Ok(last.1.clone())
    }

    pub(super) fn same_text(self, operand: &Node, text: Text, wanted: &[u8]) -> Column {
        let batch = self.batch;
        match (&operand.op, text) {
            (Op::Kernel(cache), _) => {
                let wanted = String::from_utf8_lossy(wanted);
                let is_linkage_name = placement(batch.wave).is_ok_and(|placement| placement.dispatch.kernel == wanted);
                let same = self.kernel(cache).map(|name| is_linkage_name || ends_in_name(&name, &wanted));
                verdicts(batch, |_| same.clone())
            }
            (_, Text::Terminated(room)) => {
                let room = room.map_or(usize::MAX, |room| room as usize);
                let terminated: Vec<u8> = wanted.iter().copied().chain([0]).take(room).collect();
                let same = starts_with(batch, &self.locate(operand), &terminated);
                verdicts(batch, |lane| Ok(wanted.len() <= room && same.word(lane)? != 0))
            }
            (_, Text::Padded) => {
                let (types, places) = (self.types(operand), self.locate(operand));
                verdicts(batch, |lane| {
                    let text = places.get(lane).read(
                        batch.state,
                        batch.wave.id,
                        lane,
                        0,
                        types.size(lane)?.min(MAX_TEXT) as usize,
                    )?;
                    Ok(text.trim_ascii_end() == wanted.trim_ascii_end())
                })
            }
            (_, Text::Counted) => {
                let windows = self.load(operand);
                let length = |lane| windows.get(lane).map(|window| bits_of(&window[8..16]));
                let as_long = windows.valid().iter().filter(|lane| length(*lane) == Ok(wanted.len() as u128)).collect();
                let space =
                    if let Class::Container(layout) = operand.class() { layout.data.space } else { <_>::default() };
                let same = starts_with(batch.only(as_long), &batch.follow(&windows, space), wanted);
                verdicts(batch, |lane| Ok(length(lane)? == wanted.len() as u128 && same.word(lane)? != 0))
            }
        }
    }
}

fn verdicts(batch: Batch, same: impl Fn(Lane) -> Outcome<bool>) -> Column {
    batch.column(1, |lane, slot| same(lane).map(|same| slot[0] = same.into()))
}

fn starts_with(batch: Batch, places: &Places, wanted: &[u8]) -> Column {
    let whole = batch.read(places, 0, wanted.len());
    // A shorter string may end just before memory that cannot be read. It differs if it does so before that.
    let (mut unsettled, mut different) = (batch.lanes - whole.valid(), LaneMask::NONE);
    for (offset, byte) in wanted.iter().enumerate() {
        if unsettled.is_empty() {
            break;
        }
        let bytes = batch.only(unsettled).read(places, offset as u64, 1);
        different |= bytes.valid().iter().filter(|lane| bytes.get(*lane) != Ok(&[*byte])).collect();
        unsettled = bytes.valid() - different;
    }
    verdicts(batch, |lane| Ok(wanted.is_empty() || !different.contains(lane) && whole.get(lane)? == wanted))
}
