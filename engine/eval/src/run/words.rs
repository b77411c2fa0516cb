//! Judges a condition on plain numbers with one machine word for each lane, as a breakpoint may be passed by millions.
//!
//! It gives up as soon as a lane has no value. The general way then finds out which, and why.

use lanescope_symbols::Place;
use lanescope_target::{Column, LaneMask, Space};

use super::Run;
use crate::node::{Node, Op};
use crate::scalar::{Scalar, bits_of};
use crate::syntax::Binary;
use crate::types::{Class, Step};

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
        Some(self.lanes_where(&self.words::<N>(condition)?, |word| word != 0))
    }

    fn lanes_where<const N: usize>(self, words: &Words<N>, holds: impl Fn(u64) -> bool) -> LaneMask {
        let bits = words.iter().enumerate().map(|(lane, word)| u64::from(holds(*word)) << lane);
        LaneMask(bits.fold(0, |mask, bit| mask | bit)) & self.batch.lanes
    }

    fn words<const N: usize>(self, node: &Node) -> Option<Words<N>> {
        match &node.op {
            _ if !is_plain(node) => None,
            _ if self.batch.lanes.is_empty() => Some([0; N]),
            Op::Fixed(Place::Bytes(bytes)) if bytes.len() == node.scalar.size() => {
                Some(decoded(node.scalar, [bits_of(bytes) as u64; N]))
            }
            Op::Convert(operand) if is_plain(operand) && converts(operand.scalar, node.scalar) => {
                Some(converted(operand.scalar, node.scalar, self.words(operand)?))
            }
            Op::Conditional(condition, yes, no) if yes.scalar == node.scalar && no.scalar == node.scalar => {
                let chosen = self.true_lanes::<N>(condition)?;
                let (yes, no) =
                    (self.only(chosen).words::<N>(yes)?, self.only(self.batch.lanes - chosen).words::<N>(no)?);
                Some(std::array::from_fn(|lane| if chosen.0 >> lane & 1 == 1 { yes[lane] } else { no[lane] }))
            }
            Op::Binary { operator, common, left, right }
                if [left, right].iter().all(|it| is_plain(it) && converts(it.scalar, *common)) =>
            {
                let (a, b) = (converted(left.scalar, *common, self.words(left)?), self.words(right)?);
                let shifts = matches!(operator, Binary::ShiftLeft | Binary::ShiftRight);
                let b = if shifts { b } else { converted(right.scalar, *common, b) };
                let given = if operator.compares() { Scalar::Bool } else { *common };
                self.combine(*operator, *common, a, b).filter(|_| given == node.scalar)
            }
            _ if is_pointed_at(node) => {
                let (space, offsets) = self.addresses::<N>(node)?;
                let (state, lanes) = (self.batch.state, self.batch.lanes);
                let offsets = &offsets[..lanes.span()];
                self.unpack(node, &state.read_memory(self.batch.wave.id, lanes, space, offsets, node.scalar.size()))
            }
            _ => self.unpack(node, &self.load(node)),
        }
    }

    fn unpack<const N: usize>(self, node: &Node, column: &Column) -> Option<Words<N>> {
        let is_whole = column.valid() == self.batch.lanes && column.size() == node.scalar.size();
        is_whole.then(|| decoded(node.scalar, column.words()))
    }

    fn addresses<const N: usize>(self, object: &Node) -> Option<(Space, Words<N>)> {
        match &object.op {
            Op::Deref(pointer) => self.pointers(pointer),
            Op::Part(whole, Step::Offset(offset)) => {
                let (space, starts) = self.addresses::<N>(whole)?;
                Some((space, starts.map(|start| start.wrapping_add(*offset))))
            }
            _ => None,
        }
    }

    fn pointers<const N: usize>(self, node: &Node) -> Option<(Space, Words<N>)> {
        match &node.op {
            Op::Advance { pointer, index, stride } if node.scalar == Scalar::ULONG && !index.scalar.is_float() => {
                let ((space, starts), indices) = (self.pointers::<N>(pointer)?, self.words(index)?);
                Some((space, zip(starts, indices, |start, at| start.wrapping_add(at.wrapping_mul(*stride as u64)))))
            }
            _ => {
                let (space, column) = self.pointer(node);
                (column.valid() == self.batch.lanes).then(|| (space, column.words()))
            }
        }
    }

    fn combine<const N: usize>(self, operator: Binary, common: Scalar, a: Words<N>, b: Words<N>) -> Option<Words<N>> {
        if let Some(truths) = match common {
            _ if common.is_float() => compare(operator, a, b, f64::from_bits),
            _ if common.is_signed() => compare(operator, a, b, |word| word as i64),
            _ => compare(operator, a, b, |word| word),
        } {
            return Some(truths);
        }
        if common.is_float() {
            let (a, b) = (a.map(f64::from_bits), b.map(f64::from_bits));
            let results = match operator {
                Binary::Add => zip(a, b, |a, b| a + b),
                Binary::Subtract => zip(a, b, |a, b| a - b),
                Binary::Multiply => zip(a, b, |a, b| a * b),
                Binary::Divide => zip(a, b, |a, b| a / b),
                _ => return None,
            };
            return Some(converted(Scalar::Double, common, results.map(f64::to_bits)));
        }
        let (signed, bits) = (common.is_signed(), common.size() as u64 * 8);
        let results = match operator {
            Binary::Divide | Binary::Remainder if !self.lanes_where(&b, |b| b == 0).is_empty() => return None,
            Binary::ShiftLeft | Binary::ShiftRight if !self.lanes_where(&b, |b| b >= bits).is_empty() => return None,
            Binary::Add => zip(a, b, u64::wrapping_add),
            Binary::Subtract => zip(a, b, u64::wrapping_sub),
            Binary::Multiply => zip(a, b, u64::wrapping_mul),
            Binary::Divide if signed => zip(a, b, |a, b| (a as i64).checked_div(b as i64).map_or(a, |it| it as u64)),
            Binary::Divide => zip(a, b, |a, b| a.checked_div(b).unwrap_or(0)),
            Binary::Remainder if signed => zip(a, b, |a, b| (a as i64).checked_rem(b as i64).unwrap_or(0) as u64),
            Binary::Remainder => zip(a, b, |a, b| a.checked_rem(b).unwrap_or(0)),
            Binary::ShiftLeft => zip(a, b, |a, b| a.wrapping_shl(b as u32)),
            Binary::ShiftRight if signed => zip(a, b, |a, b| (a as i64).wrapping_shr(b as u32) as u64),
            Binary::ShiftRight => zip(a, b, |a, b| a.wrapping_shr(b as u32)),
            Binary::BitAnd => zip(a, b, |a, b| a & b),
            Binary::BitOr => zip(a, b, |a, b| a | b),
            Binary::BitXor => zip(a, b, |a, b| a ^ b),
            _ => return None,
        };
        Some(converted(Scalar::ULONG, common, results))
    }
}

fn fits_word(scalar: Scalar) -> bool {
    matches!(scalar, Scalar::Bool | Scalar::Integer { size: 1..=8, .. } | Scalar::Float | Scalar::Double)
}

fn is_plain(node: &Node) -> bool {
    node.count == 1 && fits_word(node.scalar) && matches!(node.class(), Class::Number(_) | Class::Pointer(_))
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

fn zip<T: Copy, U, const N: usize>(a: [T; N], b: [T; N], join: impl Fn(T, T) -> U) -> [U; N] {
    std::array::from_fn(|lane| join(a[lane], b[lane]))
}

fn compare<T: PartialOrd, const N: usize>(
    operator: Binary,
    a: Words<N>,
    b: Words<N>,
    value: impl Fn(u64) -> T,
) -> Option<Words<N>> {
    Some(match operator {
        Binary::Less => zip(a, b, |a, b| (value(a) < value(b)).into()),
        Binary::LessOrEqual => zip(a, b, |a, b| (value(a) <= value(b)).into()),
        Binary::Greater => zip(a, b, |a, b| (value(a) > value(b)).into()),
        Binary::GreaterOrEqual => zip(a, b, |a, b| (value(a) >= value(b)).into()),
        Binary::Equal => zip(a, b, |a, b| (value(a) == value(b)).into()),
        Binary::NotEqual => zip(a, b, |a, b| (value(a) != value(b)).into()),
        _ => return None,
    })
}

/// From the bits as they are in memory.
fn decoded<const N: usize>(scalar: Scalar, bits: Words<N>) -> Words<N> {
    match scalar {
        Scalar::Float => bits.map(|bits| f64::from(f32::from_bits(bits as u32)).to_bits()),
        Scalar::Integer { .. } => converted(Scalar::ULONG, scalar, bits),
        _ => bits,
    }
}

fn converted<const N: usize>(from: Scalar, to: Scalar, words: Words<N>) -> Words<N> {
    let float = |value: f32| f64::from(value).to_bits();
    let spare = 64 - 8 * to.size() as u32;
    match to {
        Scalar::Bool if from.is_float() => words.map(|word| (f64::from_bits(word) != 0.0).into()),
        Scalar::Bool => words.map(|word| (word != 0).into()),
        _ if from == to => words,
        Scalar::Integer { signed: true, .. } => words.map(|word| ((word << spare) as i64 >> spare) as u64),
        Scalar::Integer { .. } => words.map(|word| word << spare >> spare),
        Scalar::Float if from.is_float() => words.map(|word| float(f64::from_bits(word) as f32)),
        Scalar::Float if from.is_signed() => words.map(|word| float(word as i64 as f32)),
        Scalar::Float => words.map(|word| float(word as f32)),
        _ if from.is_float() => words,
        _ if from.is_signed() => words.map(|word| (word as i64 as f64).to_bits()),
        _ => words.map(|word| (word as f64).to_bits()),
    }
}
