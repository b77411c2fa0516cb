//! What finished dispatches and the program's copies wrote to global memory.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use lanescope_target::{Origin, Pc};

use super::{Journal, Write};
use crate::launch::Plan;
use crate::memory::GlobalMemory;

/// A copy or a fill by the driver.
#[derive(Clone, Debug)]
pub struct Transfer {
    /// Such as `clEnqueueWriteBuffer`.
    pub call: String,
    pub to: u64,
    /// `None` for a fill.
    pub from: Option<u64>,
    pub size: u64,
    /// The return addresses of the thread that asked for it.
    pub stack: Vec<Pc>,
}

enum Entry {
    Allocation(Range<u64>),
    /// True if it reads the GPU's memory back into the program's own.
    Transfer(Transfer, bool),
    /// False if its earliest writes are missing.
    Dispatch(Arc<Plan>, Vec<Journal>, bool),
}

impl Entry {
    fn may_have_changed(&self, bytes: &Range<u64>) -> bool {
        match self {
            Self::Allocation(range) => range.start < bytes.end && bytes.start < range.end,
            Self::Transfer(Transfer { to, size, .. }, _) => *to < bytes.end && bytes.start < to.saturating_add(*size),
            Self::Dispatch(_, journals, is_complete) => {
                !is_complete || journals.iter().any(|journal| journal.last_write(bytes).is_some())
            }
        }
    }
}

#[derive(Default)]
pub struct Ledger {
    /// Oldest first, each with its size.
    entries: VecDeque<(Entry, usize)>,
    size: usize,
    has_dropped: bool,
}

const TOO_OLD: &str = "it was last written before the start of history, if at all; raise `historyMiB` to keep more";

impl Ledger {
    pub fn allocated(&mut self, bytes: Range<u64>) {
        self.push(Entry::Allocation(bytes), 0);
    }

    pub fn transferred(&mut self, transfer: Transfer, memory: &GlobalMemory) {
        // Mapping a buffer that the program can already reach moves nothing.
        if transfer.from == Some(transfer.to) {
            return;
        }
        let reads_back =
            memory.find(transfer.to).is_none() && transfer.from.is_some_and(|from| memory.find(from).is_some());
        let size = transfer.call.len() + size_of_val(transfer.stack.as_slice());
        self.push(Entry::Transfer(transfer, reads_back), size);
    }

    pub fn dispatched(&mut self, plan: Arc<Plan>, mut journals: Vec<Journal>, is_complete: bool) {
        journals.iter_mut().for_each(Journal::shrink);
        let size = size_of::<Plan>()
            + plan.stacks.size()
            + size_of_val(plan.dispatch.launch_stack.as_slice())
            + journals.iter().map(Journal::size).sum::<usize>();
        self.push(Entry::Dispatch(plan, journals, is_complete), size);
    }

    fn push(&mut self, entry: Entry, size: usize) {
        let size = size + size_of::<Entry>();
        self.size += size;
        self.entries.push_back((entry, size));
    }

    pub fn trim(&mut self, budget: usize) {
        while let Some((_, size)) = self.entries.pop_front_if(|_| self.size > budget) {
            (self.size, self.has_dropped) = (self.size - size, true);
        }
    }

    pub fn too_old() -> Origin {
        Origin::Unknown(TOO_OLD.into())
    }

    /// A copy into the program's own memory is followed back to what wrote its source.
    pub fn origin(&self, mut bytes: Range<u64>, memory: &GlobalMemory) -> Origin {
        let mut memory = Some(memory);
        for (index, (entry, _)) in self.entries.iter().enumerate().rev() {
            match entry {
                Entry::Allocation(range) if range.contains(&bytes.start) => {
                    return Origin::Unknown("no kernel or copy has written it since it was allocated".into());
                }
                Entry::Transfer(Transfer { call, to, from, size, stack }, reads_back)
                    if entry.may_have_changed(&bytes) =>
                {
                    let Some(from) = from.filter(|_| *reads_back) else {
                        return Origin::Host { call: call.clone(), stack: stack.clone() };
                    };
                    bytes = from + bytes.start.saturating_sub(*to)..from.saturating_add((bytes.end - to).min(*size));
                    // Memory shows what was read only if nothing has changed it since.
                    memory = memory
                        .filter(|_| !self.entries.range(index..).any(|(later, _)| later.may_have_changed(&bytes)));
                }
                Entry::Dispatch(plan, journals, is_complete) => {
                    match journals.iter().rev().find_map(|journal| journal.last_write(&bytes)) {
                        Some(write) => return Self::explain(plan, &write, &bytes, memory),
                        None if !is_complete => return Self::too_old(),
                        None => {}
                    }
                }
                _ => {}
            }
        }
        if self.has_dropped { Self::too_old() } else { Origin::Unknown("no kernel or copy has written it".into()) }
    }

    /// `memory` tells whether the host has written there since, which nothing else shows.
    pub fn explain(plan: &Plan, write: &Write, bytes: &Range<u64>, memory: Option<&GlobalMemory>) -> Origin {
        let is_kept = |(address, written): (u64, u8)| {
            let mut found = [written];
            if let Some(buffer) = memory.filter(|_| bytes.contains(&address)).and_then(|memory| memory.find(address)) {
                buffer.bytes.read(address - buffer.bytes.address(), &mut found);
            }
            found == [written]
        };
        let dispatch = plan.dispatch.clone();
        match write.writer {
            _ if write.was_replaced || !write.bytes.clone().zip(write.value.to_le_bytes()).all(is_kept) => {
                Origin::Unknown(format!(
                    "the host has changed it since launch {} of {} wrote it",
                    dispatch.ordinal, dispatch.kernel
                ))
            }
            None => Self::edited(),
            Some((member, lane, site)) => {
                Origin::Kernel { dispatch, writer: Some(plan.writer(member, lane, site)), moment: None }
            }
        }
    }

    pub fn edited() -> Origin {
        Origin::Unknown("it was last changed from the debugger".into())
    }
}
