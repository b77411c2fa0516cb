//! What conditions mostly read, with the checks made once for all lanes: a value, one variable, or one buffer.

use std::cell::Cell;

use lanescope_target::{Address, LaneMask, MAX_LANES, Peek, Register, Space};

use super::inspect::locate;
use super::run::Run;
use crate::columns::{each_lane, low_bits};
use crate::isa::Held;
use crate::memory::private::Piece;
use crate::memory::{Pointee, SharedBytes, by_size};
use crate::paths::Position;
use crate::schedule::Seat;

/// An instruction, and the place and size that are asked for there.
type Question = (u32, Space, Register, i64, usize);

/// The variables that were last asked for, with their numbers. Every wave that passes a trap asks for the same few.
#[derive(Default)]
pub struct KnownVariables([Cell<Option<(Question, usize, Piece)>>; 16]);

impl KnownVariables {
    fn entry(&self, register: Register) -> &Cell<Option<(Question, usize, Piece)>> {
        &self.0[register.0 as usize % self.0.len()]
    }
}

impl Run {
    /// See [`Inspect::peek`](lanescope_target::Inspect::peek).
    #[inline]
    pub(super) fn peek(&self, seat: Seat, lanes: LaneMask, at: Peek<'_>, size: usize, words: &mut [u64]) -> Option<()> {
        let state = &self.schedule.wave(seat).state;
        if let Peek::Behind(space, register, offset) = at
            && let Some((question, number, piece)) = self.known_variables.entry(register).get()
            && question == (state.paths.op, space, register, offset, size)
            && (lanes - (state.paths.active & state.written[number])).is_empty()
            && words.len() >= lanes.span()
        {
            piece.read_all(&state.columns, words);
            return Some(());
        }
        self.peek_anew(seat, lanes, at, size, words)
    }

    fn peek_anew(&self, seat: Seat, lanes: LaneMask, at: Peek<'_>, size: usize, words: &mut [u64]) -> Option<()> {
        let (code, state) = (&self.schedule.plan.code, &self.schedule.wave(seat).state);
        let first = lanes.lowest().filter(|_| (1..=8).contains(&size) && words.len() >= lanes.span())?;
        match at {
            Peek::Register(register) => {
                let Held::Column(column) = code.hold(state, lanes, register, size)? else { return None };
                let (values, mask) = (state.columns.column(column), low_bits(8 * size as u32));
                words.iter_mut().zip(values).for_each(|(word, value)| *word = value & mask);
                Some(())
            }
            Peek::Behind(space, register, offset) => match code.hold(state, lanes, register, 8)? {
                Held::Same(start) => {
                    let address = code.flatten(Address { space, offset: start.wrapping_add_signed(offset) });
                    let (number, piece) = self.peek_private(seat, lanes, address, size, words)?;
                    // A caller's variable is there only for the waves that came through that caller.
                    let op = state.paths.op;
                    if code.holds_variable(number, Position { lanes, op, calls: &[] }) {
                        let question = (op, space, register, offset, size);
                        self.known_variables.entry(register).set(Some((question, number, piece)));
                    }
                    Some(())
                }
                Held::Column(column) => {
                    let (starts, mut offsets) = (state.columns.column(column), [0; MAX_LANES]);
                    each_lane(lanes, |lane| offsets[lane] = starts[lane].wrapping_add_signed(offset));
                    self.peek(seat, lanes, Peek::Memory(space, &offsets), size, words)
                }
            },
            Peek::Memory(space, offsets) => {
                let offsets = offsets.get(..lanes.span())?;
                self.peek_memory(seat, lanes, Address { space, offset: offsets[first.index()] }, offsets, size, words)
            }
        }
    }

    #[inline]
    fn peek_memory(
        &self,
        seat: Seat,
        lanes: LaneMask,
        first: Address,
        offsets: &[u64],
        size: usize,
        words: &mut [u64],
    ) -> Option<()> {
        let address = self.schedule.plan.code.flatten(first);
        match Pointee::of(address) {
            Pointee::Private(_) if lanes.iter().all(|lane| offsets[lane.index()] == first.offset) => {
                self.peek_private(seat, lanes, address, size, words).map(drop)
            }
            _ if address != first.offset => None,
            Pointee::Global => match self.schedule.cache.known(address) {
                Some(buffer) => peek_buffer(&buffer.bytes, lanes, offsets, size, words),
                None => peek_buffer(&self.schedule.cache.memory.find(address)?.bytes, lanes, offsets, size, words),
            },
            _ => None,
        }
    }

    /// For lanes that are together. Returns the variable's number, and the piece of it that was read.
    fn peek_private(
        &self,
        seat: Seat,
        lanes: LaneMask,
        address: u64,
        size: usize,
        words: &mut [u64],
    ) -> Option<(usize, Piece)> {
        let Pointee::Private(number) = Pointee::of(address) else { return None };
        let (code, state) = (&self.schedule.plan.code, &self.schedule.wave(seat).state);
        let (column, offset) = locate(&code.layout().privates, number, address, size as u64).ok()?;
        let position = state.paths.position_of(lanes.lowest()?)?;
        let is_there = (lanes - (position.lanes & state.written[number])).is_empty();
        let piece = Piece::new(column, offset, size as u8);
        (is_there && code.holds_variable(number, position)).then(|| {
            piece.read_all(&state.columns, words);
            (number, piece)
        })
    }
}

fn peek_buffer(bytes: &SharedBytes, lanes: LaneMask, offsets: &[u64], size: usize, words: &mut [u64]) -> Option<()> {
    let (start, view, limit) = (bytes.address(), bytes.view(), bytes.size().checked_sub(size as u64)?);
    if lanes == LaneMask::below(offsets.len()) && by_size!(size, view.gather(start, offsets, size, words)).is_some() {
        return Some(());
    }
    let mut is_inside = true;
    by_size!(
        size,
        each_lane(lanes, |lane| match offsets[lane].wrapping_sub(start) {
            offset if offset <= limit => words[lane] = view.load(offset, size),
            _ => is_inside = false,
        })
    );
    is_inside.then_some(())
}
