//! Where a write was made, in four bytes. One in a runtime's header means little without its callers.

use std::sync::Arc;

use lanescope_target::Pc;
use parking_lot::Mutex;

use crate::checks::FastMap;
use crate::isa::Kernel;
use crate::paths::Position;

/// Recursion has no end of stacks. Past this many, an instruction is kept without its callers.
const MAX_STACKS: usize = 1 << 12;

/// A site is the number of an instruction, or counts on from the last of those through these stacks.
#[derive(Clone, Default)]
pub struct Stacks(Arc<Mutex<Vec<Vec<Pc>>>>);

impl Stacks {
    /// The instruction, then its return addresses.
    pub fn at(&self, code: &dyn Kernel, site: u32) -> Vec<Pc> {
        match (site as usize).checked_sub(code.len()) {
            Some(index) => self.0.lock()[index].clone(),
            None => vec![code.pc(site)],
        }
    }

    pub fn size(&self) -> usize {
        self.0.lock().iter().map(|stack| size_of_val(stack) + size_of_val(stack.as_slice())).sum()
    }
}

/// The sites that one thread has met.
#[derive(Default)]
pub struct Sites(FastMap<u64, u32>);

impl Sites {
    #[inline]
    pub fn number(&mut self, position: Position<'_>, code: &dyn Kernel, stacks: &Stacks) -> u32 {
        if position.calls.is_empty() { position.op } else { self.number_in_call(position, code, stacks) }
    }

    #[inline(never)]
    fn number_in_call(&mut self, position: Position<'_>, code: &dyn Kernel, stacks: &Stacks) -> u32 {
        let place = position.digest();
        if let Some(&site) = self.0.get(&place) {
            return site;
        }
        let mut stacks = stacks.0.lock();
        if stacks.len() == MAX_STACKS {
            return position.op;
        }
        stacks.push(code.stack(position));
        *self.0.entry(place).or_insert((code.len() + stacks.len() - 1) as u32)
    }
}
