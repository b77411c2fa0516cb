//! The numbers by which a client names frames and values. They hold for one stop, and a later stop does not reuse them.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use lanescope_engine::Thread;

use super::Result;
use super::variables::Node;

const STALE: &str = "is not one of this stop's; ask for the stack again";

#[derive(Default)]
pub struct Handles {
    last: Cell<i32>,
    /// A frame follows its thread's focused lane, so it names no lane.
    frames: RefCell<HashMap<i64, (Thread, usize)>>,
    frame_ids: RefCell<HashMap<(Thread, usize), i64>>,
    nodes: RefCell<HashMap<i64, Node>>,
}

impl Handles {
    pub fn clear(&mut self) {
        *self = Self { last: self.last.clone(), ..Self::default() };
    }

    /// The protocol's numbers are 32 bits.
    fn next(&self) -> i64 {
        self.last.set(self.last.get().checked_add(1).unwrap_or(1));
        self.last.get().into()
    }

    pub fn frame_id(&self, thread: Thread, depth: usize) -> i64 {
        let id = *self.frame_ids.borrow_mut().entry((thread, depth)).or_insert_with(|| self.next());
        self.frames.borrow_mut().insert(id, (thread, depth));
        id
    }

    pub fn frame(&self, id: i64) -> Result<(Thread, usize)> {
        Ok(self.frames.borrow().get(&id).copied().ok_or_else(|| format!("frame {id} {STALE}"))?)
    }

    pub fn add(&self, node: Node) -> i64 {
        let id = self.next();
        self.nodes.borrow_mut().insert(id, node);
        id
    }

    pub fn node(&self, id: i64) -> Result<Node> {
        Ok(self.nodes.borrow().get(&id).cloned().ok_or_else(|| format!("value {id} {STALE}"))?)
    }
}
