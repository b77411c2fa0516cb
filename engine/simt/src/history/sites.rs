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
pub struct Sites {
    by_place: FastMap<u64, u32>,
    latest: Option<(u64, u32)>,
}

impl Sites {
    #[inline]
    pub fn number(&mut self, position: Position<'_>, code: &dyn Kernel, stacks: &Stacks) -> u32 {
        if position.calls.is_empty() {
            return position.op;
        }
        let place = position.digest();
        match self.latest {
            Some((latest, site)) if latest == place => site,
            _ => {
                let site = self.look_up(place, position, code, stacks);
                self.latest.insert((place, site)).1
            }
        }
    }

    #[inline(never)]
    fn look_up(&mut self, place: u64, position: Position<'_>, code: &dyn Kernel, stacks: &Stacks) -> u32 {
        if let Some(&site) = self.by_place.get(&place) {
            return site;
        }
        let mut stacks = stacks.0.lock();
        if stacks.len() == MAX_STACKS {
            return position.op;
        }
        stacks.push(code.stack(position));
        *self.by_place.entry(place).or_insert((code.len() + stacks.len() - 1) as u32)
    }
}
