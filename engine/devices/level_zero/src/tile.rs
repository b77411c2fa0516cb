//! One debug session with the driver, and which of its slots hold stopped threads.

use std::collections::BTreeSet;

use lanescope_target::Error;

use crate::api::{Answer, Attachment, Refusal, RegisterSet};
use crate::environment::{self, DEBUGGING};
use crate::inventory::{Card, Inventory, Part};
use crate::registers;
use crate::sys::{Slot, Status};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TileId(pub usize);

/// What can be attached to: a tile, or a card as a whole.
#[derive(Clone, Copy)]
pub struct Site {
    pub card: &'static Card,
    pub part: &'static Part,
}

impl std::fmt::Display for Site {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "GPU {} ({}", self.card.id.0, self.card.name)?;
        self.part.tile.map_or(Ok(()), |tile| write!(f, ", tile {tile}"))?;
        f.write_str(")")
    }
}

impl Site {
    /// Why an attach failed, with the remedy.
    pub fn explain(self, refusal: Refusal, pid: u32) -> Error {
        let why = match refusal.status {
            Status::NOT_AVAILABLE => {
                "another debugger is attached to it. End that session, or choose another GPU with \
                                      `devices`"
                    .to_owned()
            }
            Status::UNSUPPORTED_FEATURE => {
                "the driver refuses a debugger. Switch EU debugging on in the kernel driver, \
                                            as `lanescope doctor` shows"
                    .to_owned()
            }
            Status::INSUFFICIENT_PERMISSIONS => {
                "you may not debug this process. Run the debugger as its user, with the right to trace it".to_owned()
            }
            _ if !environment::allows_debugging(pid) => {
                format!("the program was started without {DEBUGGING}=1. Start it again with that")
            }
            Status::NOT_READY => "the program has not opened it".to_owned(),
            _ => refusal.to_string(),
        };
        Error::Failed(format!("Level Zero cannot debug {self}: {why}"))
    }
}

/// A stopped thread is in exactly one of `arrived`, `interrupted`, `read`, `ended` and `ready`.
pub struct Tile {
    pub site: Site,
    pub driver: Attachment,
    /// Stopped by themselves, and not yet read.
    pub arrived: BTreeSet<Slot>,
    /// Found stopped after an interrupt, and not yet read.
    pub interrupted: BTreeSet<Slot>,
    pub read: BTreeSet<Slot>,
    /// Followed up to their last instruction. Running it would let a waiting group start in the middle of a step.
    pub ended: BTreeSet<Slot>,
    /// Prepared for the next [`Tile::set_off`].
    pub ready: BTreeSet<Slot>,
    /// Set off while the others were held, and not heard of since.
    pub loose: BTreeSet<Slot>,
    /// Whether threads may run that we have not set off ourselves.
    pub is_free: bool,
    /// Whether the program has loaded code here. If not, it has no threads here, and an interrupt would only cost time.
    pub is_used: bool,
    pub awaits_interrupt: bool,
}

impl Tile {
    pub fn attach(inventory: &'static Inventory, site: Site, pid: u32) -> Answer<Self> {
        Ok(Self {
            site,
            driver: inventory.api.attach(site.part.handle, pid)?,
            arrived: BTreeSet::new(),
            interrupted: BTreeSet::new(),
            read: BTreeSet::new(),
            ended: BTreeSet::new(),
            ready: BTreeSet::new(),
            loose: BTreeSet::new(),
            is_free: true,
            is_used: false,
            awaits_interrupt: false,
        })
    }

    pub fn register_set(&self, kind: u32) -> Option<&'static RegisterSet> {
        self.site.part.register_sets.iter().find(|set| set.kind == kind)
    }

    pub fn unread(&self) -> usize {
        self.arrived.len() + self.interrupted.len()
    }

    pub fn is_stopped(&self, slot: Slot) -> bool {
        [&self.arrived, &self.interrupted, &self.read, &self.ended, &self.ready].iter().any(|set| set.contains(&slot))
    }

    /// An event for many threads does not say which of them exist, so each slot is tried.
    pub fn note_stopped(&mut self, slots: Slot) -> Answer {
        if slots.is_single() {
            self.loose.remove(&slots);
            if self.interrupted.remove(&slots) || !self.is_stopped(slots) {
                self.arrived.insert(slots);
            }
            return Ok(());
        }
        for slot in self.site.part.slots().filter(|slot| slots.covers(*slot)) {
            if !self.is_stopped(slot) && self.probe(slot)? {
                self.loose.remove(&slot);
                self.interrupted.insert(slot);
            }
        }
        Ok(())
    }

    fn probe(&self, slot: Slot) -> Answer<bool> {
        let answer = match (self.driver.probe(slot), self.register_set(registers::CR0.set)) {
            // The call is new in Level Zero 1.5.
            (Err(refusal), Some(control)) if refusal.is_unsupported() => {
                self.driver.read_registers(slot, control, 0, 1).map(drop)
            }
            (answer, _) => answer,
        };
        match answer {
            Err(refusal) if [Status::NOT_AVAILABLE, Status::INVALID_ARGUMENT].contains(&refusal.status) => Ok(false),
            answer => answer.map(|()| true),
        }
    }

    /// Asks every thread to stop, if any may be running. An event answers.
    pub fn interrupt(&mut self) -> Answer {
        self.interrupted.append(&mut self.ready);
        if !self.is_used || !self.is_free && self.loose.is_empty() {
            return Ok(());
        }
        self.is_free = false;
        self.loose.clear();
        self.awaits_interrupt = match self.driver.interrupt(Slot::ALL) {
            // Every slot is stopped already.
            Err(refusal) if refusal.status == Status::NOT_AVAILABLE => false,
            // An earlier interrupt is still under way.
            Err(refusal) if refusal.status == Status::NOT_READY => true,
            answer => answer.map(|()| true)?,
        };
        Ok(())
    }

    /// Resumes the ready threads, in one call if no other is stopped.
    pub fn set_off(&mut self, holds_others: bool) -> Answer {
        let ready = std::mem::take(&mut self.ready);
        if holds_others {
            self.loose.extend(&ready);
        }
        // An interrupt under way makes threads resumable before we hear of them.
        let is_all = self.unread() + self.read.len() + self.ended.len() == 0 && !self.awaits_interrupt;
        if is_all && ready.len() > 1 {
            return self.driver.resume(Slot::ALL);
        }
        ready.into_iter().try_for_each(|slot| self.driver.resume(slot))
    }
}
