//! Functions that choose among components or combine them.

use spirv::OpenclStd100Op as Std;

use super::float::Float;
use super::{Function, Shape};

/// The functions that move bits of any type, with the number of their operands.
pub fn selection(op: Std, result: Shape) -> Option<(usize, Function)> {
    let select: fn(u64, u64, u64) -> u64 = match (result.len, result.scalar.bits()) {
        (1, _) => |a, b, condition| if condition == 0 { a } else { b },
        (_, 8) => select_by_sign::<8>,
        (_, 16) => select_by_sign::<16>,
        (_, 32) => select_by_sign::<32>,
        _ => select_by_sign::<64>,
    };
    Some(match op {
        Std::select => (3, Function::Each(select)),
        Std::bitselect => (3, Function::Each(|a, b, mask| a & !mask | b & mask)),
        Std::shuffle => (2, Function::Whole(shuffle)),
        Std::shuffle2 => (3, Function::Whole(shuffle)),
        _ => return None,
    })
}

fn select_by_sign<const BITS: u32>(a: u64, b: u64, condition: u64) -> u64 {
    if condition >> (BITS - 1) == 0 { a } else { b }
}

fn shuffle(operands: &[&[u64]], result: &mut [u64]) {
    let Some((mask, sources)) = operands.split_last() else { return };
    let count = sources.iter().map(|source| source.len()).sum::<usize>().max(1);
    for (slot, &index) in result.iter_mut().zip(*mask) {
        *slot = sources.iter().copied().flatten().nth(index as usize % count).copied().unwrap_or(0);
    }
}

/// The geometric functions, with the number of their operands.
pub fn geometric<F: Float>(op: Std) -> Option<(usize, Function)> {
    Some(match op {
        Std::cross => (2, Function::Whole(cross::<F>)),
        Std::length | Std::fast_length => (1, Function::Whole(length::<F>)),
        Std::distance | Std::fast_distance => (2, Function::Whole(distance::<F>)),
        Std::normalize | Std::fast_normalize => (1, Function::Whole(normalize::<F>)),
        _ => return None,
    })
}

fn components<'a, F: Float>(operands: &[&'a [u64]], index: usize) -> impl Iterator<Item = f64> + Clone + use<'a, F> {
    operands.get(index).copied().unwrap_or_default().iter().map(|&bits| F::widen(bits))
}

fn store<F: Float>(result: &mut [u64], values: impl IntoIterator<Item = f64>) {
    for (slot, value) in result.iter_mut().zip(values) {
        *slot = F::narrow(value);
    }
}

/// Neither overflows nor underflows on the way.
fn norm(values: impl Iterator<Item = f64>) -> f64 {
    values.fold(0.0, |norm, value| if (norm + value.abs()).is_nan() { f64::NAN } else { libm::hypot(norm, value) })
}

pub fn dot<F: Float>(operands: &[&[u64]], result: &mut [u64]) {
    let products = components::<F>(operands, 0).zip(components::<F>(operands, 1)).map(|(a, b)| a * b);
    store::<F>(result, [products.sum()]);
}

fn cross<F: Float>(operands: &[&[u64]], result: &mut [u64]) {
    let at = |operand, index| components::<F>(operands, operand).nth(index).unwrap_or(0.0);
    let minor = |i, j| at(0, i) * at(1, j) - at(0, j) * at(1, i);
    store::<F>(result, [minor(1, 2), minor(2, 0), minor(0, 1), 0.0]);
}

fn length<F: Float>(operands: &[&[u64]], result: &mut [u64]) {
    store::<F>(result, [norm(components::<F>(operands, 0))]);
}

fn distance<F: Float>(operands: &[&[u64]], result: &mut [u64]) {
    store::<F>(result, [norm(components::<F>(operands, 0).zip(components::<F>(operands, 1)).map(|(a, b)| a - b))]);
}

fn normalize<F: Float>(operands: &[&[u64]], result: &mut [u64]) {
    let values = components::<F>(operands, 0);
    let largest = values.clone().fold(0.0, |largest, value| value.abs().max(largest));
    // Infinite components count as 1 and make the others 0. A vector of zeros stays as it is.
    let scaled = values.map(|value| match largest {
        0.0 => value,
        _ if value.is_infinite() => value.signum(),
        f64::INFINITY => value * 0.0,
        _ => libm::ldexp(value, -libm::ilogb(largest)),
    });
    let length = norm(scaled.clone());
    store::<F>(result, scaled.map(|value| if length == 0.0 { value } else { value / length }));
}
