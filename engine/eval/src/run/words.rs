//! Judges a condition on plain numbers with one machine word for each lane, as a breakpoint may be passed by millions.
//!
//! It gives up as soon as a lane has no value. The general way then finds out which, and why.

use lanescope_symbols::Place;
use lanescope_target::{Column, LaneMask, Peek, Space};

use super::load::declared_space;
use super::{Batch, Run};
use crate::node::{Node, Op};
use crate::scalar::{Scalar, bits_of};
use crate::syntax::Binary;
use crate::types::Step;

/// Integers extended to 64 bits, or the bits of doubles. Lanes outside the batch hold anything.
type Words<const N: usize> = [u64; N];

impl Run<'_> {
    pub(super) fn decide_quickly(self, condition: &Node) -> Option<LaneMask> {
        match self.batch.lanes.span() {
            ..=16 => self.true_lanes::<16>(condition),
            17..=32 => self.true_lanes::<32>(condition),
            _ => self.true_lanes::<64>(condition),
        }
    }

    fn true_lanes<const N: usize>(self, condition: &Node) -> Option<LaneMask> {
        let mut words = [0; N];
        self.words(condition, &mut words)?;
        if words.iter().fold(0, |any, word| any | word) == 0 {
            return Some(LaneMask::NONE);
        }
        Some(self.lanes_where(&words, |word| word != 0))
    }

    #[inline(always)]
    fn lanes_where<const N: usize>(self, words: &Words<N>, holds: impl Fn(u64) -> bool) -> LaneMask {
        LaneMask(words.iter().rfold(0, |mask, word| 2 * mask + u64::from(holds(*word)))) & self.batch.lanes
    }

    /// Results are made in place, as copying them would cost as much as the work.
    #[inline(always)]
    fn words<const N: usize>(self, node: &Node, out: &mut Words<N>) -> Option<()> {
        match &node.op {
            _ if !is_plain(node) => None,
            _ if self.batch.lanes.is_empty() => Some(()),
            Op::Variable(module, variable)
                if variable.peek(module, self.frame).is_some_and(|at| self.peek(node, at, out)) =>
            {
                Some(())
            }
            _ => self.derive_words(node, out),
        }
    }

    fn derive_words<const N: usize>(self, node: &Node, out: &mut Words<N>) -> Option<()> {
        match &node.op {
            Op::Fixed(_) if let Some(word) = constant(node) => {
                *out = [word; N];
                Some(())
            }
            Op::Convert(operand) if is_plain(operand) && converts(operand.scalar, node.scalar) => {
                self.words_as(operand, node.scalar, out)
            }
            Op::Conditional(condition, yes, no) if yes.scalar == node.scalar && no.scalar == node.scalar => {
                let (chosen, mut yeses) = (self.true_lanes::<N>(condition)?, [0; N]);
                self.only(chosen).words(yes, &mut yeses)?;
                self.only(self.batch.lanes - chosen).words(no, out)?;
                chosen.iter().for_each(|lane| out[lane.index()] = yeses[lane.index()]);
                Some(())
            }
            Op::Binary { operator, common, left, right }
                if [left, right].iter().all(|it| is_plain(it) && converts(it.scalar, *common))
                    && node.scalar == if operator.compares() { Scalar::Bool } else { *common } =>
            {
                let (shifts, mut others) = (matches!(operator, Binary::ShiftLeft | Binary::ShiftRight), [0; N]);
                self.words_as(left, *common, out)?;
                self.words_as(right, if shifts { right.scalar.promoted() } else { *common }, &mut others)?;
                self.combine(*operator, *common, out, &others)
            }
            _ if is_pointed_at(node) => {
                let mut offsets = [0; N];
                let (space, Batch { state, wave, lanes }) = (self.addresses(node, &mut offsets)?, self.batch);
                let offsets = &offsets[..lanes.span()];
                if self.peek(node, Peek::Memory(space, offsets), out) {
                    return Some(());
                }
                self.unpack(node, &state.read_memory(wave.id, lanes, space, offsets, node.scalar.size()), out)
            }
            _ => self.unpack(node, &self.load(node), out),
        }
    }

    #[inline]
    fn words_as<const N: usize>(self, node: &Node, to: Scalar, out: &mut Words<N>) -> Option<()> {
        if let Some(word) = constant(node) {
            let mut alone = [word];
            convert(node.scalar, to, &mut alone);
            *out = [alone[0]; N];
        } else {
            self.words(node, out)?;
            convert(node.scalar, to, out);
        }
        Some(())
    }

    #[inline]
    fn peek<const N: usize>(self, node: &Node, at: Peek<'_>, out: &mut Words<N>) -> bool {
        let is_read = self.batch.state.peek(self.batch.wave.id, self.batch.lanes, at, node.scalar.size(), out);
        if is_read {
            decode(node.scalar, out);
        }
        is_read
    }

    fn unpack<const N: usize>(self, node: &Node, column: &Column, out: &mut Words<N>) -> Option<()> {
        (column.valid() == self.batch.lanes && column.size() == node.scalar.size()).then(|| {
            *out = column.words();
            decode(node.scalar, out);
        })
    }

    fn addresses<const N: usize>(self, object: &Node, out: &mut Words<N>) -> Option<Space> {
        match &object.op {
            Op::Deref(pointer) => self.pointers(pointer, out),
            Op::Part(whole, Step::Offset(offset)) => {
                self.addresses(whole, out).inspect(|_| change(out, |start| start.wrapping_add(*offset)))
            }
            _ => None,
        }
    }

    fn pointers<const N: usize>(self, node: &Node, out: &mut Words<N>) -> Option<Space> {
        match &node.op {
            Op::Advance { pointer, index, stride } if node.scalar == Scalar::ULONG && !index.scalar.is_float() => {
                let (space, mut indices) = (self.pointers(pointer, out)?, [0; N]);
                self.words(index, &mut indices)?;
                join(out, &indices, |start, at| start.wrapping_add(at.wrapping_mul(*stride as u64)));
                Some(space)
            }
            Op::Variable(..) if is_plain(node) && node.scalar == Scalar::ULONG => {
                self.words(node, out).map(|()| declared_space(node))
            }
            _ => {
                let (space, column) = self.pointer(node);
                (column.valid() == self.batch.lanes).then(|| *out = column.words()).map(|()| space)
            }
        }
    }

    /// The results take the place of `a`.
    fn combine<const N: usize>(self, operator: Binary, common: Scalar, a: &mut Words<N>, b: &Words<N>) -> Option<()> {
        match common {
            _ if !operator.compares() => {}
            _ if common.is_float() => return compare(operator, a, b, f64::from_bits),
            _ if common.is_signed() => return compare(operator, a, b, |word| word as i64),
            _ => return compare(operator, a, b, |word| word),
        }
        if common.is_float() {
            match operator {
                Binary::Add => join_doubles(a, b, |a, b| a + b),
                Binary::Subtract => join_doubles(a, b, |a, b| a - b),
                Binary::Multiply => join_doubles(a, b, |a, b| a * b),
                Binary::Divide => join_doubles(a, b, |a, b| a / b),
                _ => return None,
            }
            convert(Scalar::Double, common, a);
            return Some(());
        }
        let (signed, bits) = (common.is_signed(), common.size() as u64 * 8);
        match operator {
            Binary::Divide | Binary::Remainder if !self.lanes_where(b, |b| b == 0).is_empty() => return None,
            Binary::ShiftLeft | Binary::ShiftRight if !self.lanes_where(b, |b| b >= bits).is_empty() => return None,
            Binary::Add => join(a, b, u64::wrapping_add),
            Binary::Subtract => join(a, b, u64::wrapping_sub),
            Binary::Multiply => join(a, b, u64::wrapping_mul),
            Binary::Divide if signed => join(a, b, |a, b| (a as i64).checked_div(b as i64).map_or(a, |it| it as u64)),
            Binary::Divide => join(a, b, |a, b| a.checked_div(b).unwrap_or(0)),
            Binary::Remainder if signed => join(a, b, |a, b| (a as i64).checked_rem(b as i64).unwrap_or(0) as u64),
            Binary::Remainder => join(a, b, |a, b| a.checked_rem(b).unwrap_or(0)),
            Binary::ShiftLeft => join(a, b, |a, b| a.wrapping_shl(b as u32)),
            Binary::ShiftRight if signed => join(a, b, |a, b| (a as i64).wrapping_shr(b as u32) as u64),
            Binary::ShiftRight => join(a, b, |a, b| a.wrapping_shr(b as u32)),
            Binary::BitAnd => join(a, b, |a, b| a & b),
            Binary::BitOr => join(a, b, |a, b| a | b),
            Binary::BitXor => join(a, b, |a, b| a ^ b),
            _ => return None,
        }
        convert(Scalar::ULONG, common, a);
        Some(())
    }
}

fn fits_word(scalar: Scalar) -> bool {
    matches!(scalar, Scalar::Bool | Scalar::Integer { size: 1..=8, .. } | Scalar::Float | Scalar::Double)
}

fn is_plain(node: &Node) -> bool {
    node.is_scalar && fits_word(node.scalar)
}

#[inline]
fn constant(node: &Node) -> Option<u64> {
    let Op::Fixed(Place::Bytes(bytes)) = &node.op else { return None };
    let mut alone = [(is_plain(node) && bytes.len() == node.scalar.size()).then(|| bits_of(bytes) as u64)?];
    decode(node.scalar, &mut alone);
    Some(alone[0])
}

/// From a float to an integer is left out, as it can fail.
fn converts(from: Scalar, to: Scalar) -> bool {
    fits_word(to) && !(from.is_float() && matches!(to, Scalar::Integer { .. }))
}

fn is_pointed_at(node: &Node) -> bool {
    match &node.op {
        Op::Part(whole, Step::Offset(_)) => is_pointed_at(whole),
        op => matches!(op, Op::Deref(_)),
    }
}

#[inline(always)]
fn change<const N: usize>(words: &mut Words<N>, new: impl Fn(u64) -> u64) {
    words.iter_mut().for_each(|word| *word = new(*word));
}

#[inline(always)]
fn join<const N: usize>(a: &mut Words<N>, b: &Words<N>, result: impl Fn(u64, u64) -> u64) {
    a.iter_mut().zip(b).for_each(|(a, b)| *a = result(*a, *b));
}

fn join_doubles<const N: usize>(a: &mut Words<N>, b: &Words<N>, result: impl Fn(f64, f64) -> f64) {
    join(a, b, |a, b| result(f64::from_bits(a), f64::from_bits(b)).to_bits());
}

#[inline(always)]
fn compare<T: PartialOrd, const N: usize>(
    operator: Binary,
    a: &mut Words<N>,
    b: &Words<N>,
    value: impl Fn(u64) -> T,
) -> Option<()> {
    match operator {
        Binary::Less => join(a, b, |a, b| (value(a) < value(b)).into()),
        Binary::LessOrEqual => join(a, b, |a, b| (value(a) <= value(b)).into()),
        Binary::Greater => join(a, b, |a, b| (value(a) > value(b)).into()),
        Binary::GreaterOrEqual => join(a, b, |a, b| (value(a) >= value(b)).into()),
        Binary::Equal => join(a, b, |a, b| (value(a) == value(b)).into()),
        Binary::NotEqual => join(a, b, |a, b| (value(a) != value(b)).into()),
        _ => return None,
    }
    Some(())
}

/// From the bits as they are in memory.
#[inline]
fn decode<const N: usize>(scalar: Scalar, bits: &mut Words<N>) {
    match scalar {
        Scalar::Float => change(bits, |bits| f64::from(f32::from_bits(bits as u32)).to_bits()),
        Scalar::Integer { signed: true, .. } => convert(Scalar::ULONG, scalar, bits),
        _ => {}
    }
}

#[inline]
fn convert<const N: usize>(from: Scalar, to: Scalar, words: &mut Words<N>) {
    let float = |value: f32| f64::from(value).to_bits();
    let spare = 64 - 8 * to.size() as u32;
    match to {
        Scalar::Bool if from.is_float() => change(words, |word| (f64::from_bits(word) != 0.0).into()),
        Scalar::Bool => change(words, |word| (word != 0).into()),
        _ if from == to => {}
        Scalar::Integer { signed: true, size: 4 } => change(words, |word| word as i32 as u64),
        Scalar::Integer { signed: true, .. } => change(words, |word| ((word << spare) as i64 >> spare) as u64),
        Scalar::Integer { .. } => change(words, |word| word << spare >> spare),
        Scalar::Float if from.is_float() => change(words, |word| float(f64::from_bits(word) as f32)),
        Scalar::Float if from.is_signed() => change(words, |word| float(word as i64 as f32)),
        Scalar::Float => change(words, |word| float(word as f32)),
        _ if from.is_float() => {}
        _ if from.is_signed() => change(words, |word| (word as i64 as f64).to_bits()),
        _ => change(words, |word| (word as f64).to_bits()),
    }
}
