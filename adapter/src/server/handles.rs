//! The numbers by which a client names frames and values. They hold for one stop, and a later stop does not reuse them.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use lanescope_engine::Thread;
use lanescope_engine::target::Pc;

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
    /// The targets of jumps and of steps in.
    places: RefCell<HashMap<i64, Pc>>,
}

impl Handles {
    pub fn clear(&mut self) {
        *self = Self { last: self.last.clone(), ..Self::default() };
    }

    pub fn forget(&mut self, goes: impl Fn(Thread) -> bool) {
        self.frames.get_mut().retain(|_, (thread, _)| !goes(*thread));
        self.frame_ids.get_mut().retain(|(thread, _), _| !goes(*thread));
        self.nodes.get_mut().retain(|_, node| !goes(node.thread()));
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

    pub fn add_place(&self, pc: Pc) -> i64 {
        let id = self.next();
        self.places.borrow_mut().insert(id, pc);
        id
    }

    pub fn place(&self, id: i64) -> Result<Pc> {
        Ok(self.places.borrow().get(&id).copied().ok_or_else(|| format!("target {id} is not one of this stop's"))?)
    }

    pub fn node(&self, id: i64) -> Result<Node> {
        Ok(self.nodes.borrow().get(&id).cloned().ok_or_else(|| format!("value {id} {STALE}"))?)
    }
}
