//! The names of the host's registers.

use std::sync::LazyLock;

use lanescope_symbols::{FloatKind, Type};
use lanescope_target::{Register, Space};

use crate::node::{Node, Op};
use crate::scalar::Scalar;
use crate::types::{record, scalar_type};

/// In the order of their DWARF numbers on x86-64.
const LEGACY: [&str; 8] = ["ax", "dx", "cx", "bx", "si", "di", "bp", "sp"];
/// The host back end's own number: DWARF has none for the shadow stack pointer.
const SSP: u64 = 0xfff;

#[derive(Clone, Copy)]
enum View {
    /// Of the low bytes.
    Integer(u64),
    Bits(u64),
    Pointer,
    Vector(u64),
    X87,
}

/// Each name, its register's DWARF number, and what it shows of that register.
fn table() -> Vec<(String, u64, View)> {
    let special = [
        ("pc", 16, View::Pointer),
        ("rip", 16, View::Pointer),
        ("fp", 6, View::Pointer),
        ("sp", 7, View::Pointer),
        ("eflags", 49, View::Integer(4)),
        ("fs_base", 58, View::Pointer),
        ("gs_base", 59, View::Pointer),
        ("mxcsr", 64, View::Bits(4)),
        ("ssp", SSP, View::Pointer),
    ];
    let mut all: Vec<_> = special.map(|(name, number, view)| (format!("${name}"), number, view)).into();
    for (number, name) in (0..).zip(LEGACY) {
        all.push((format!("$r{name}"), number, if number < 6 { View::Integer(8) } else { View::Pointer }));
        all.push((format!("$e{name}"), number, View::Integer(4)));
        all.extend((name != "sp").then(|| (format!("${name}"), number, View::Integer(2))));
        all.push((format!("${}l", name.trim_end_matches('x')), number, View::Integer(1)));
    }
    for index in 8..32 {
        let number = if index < 16 { index } else { 130 + index - 16 };
        let parts = [("", 8), ("d", 4), ("w", 2), ("b", 1)];
        all.extend(parts.map(|(suffix, size)| (format!("$r{index}{suffix}"), number, View::Integer(size))));
    }
    for index in 0..32 {
        let number = if index < 16 { 17 + index } else { 67 + index - 16 };
        let widths = [('x', 16), ('y', 32), ('z', 64)];
        all.extend(widths.map(|(letter, size)| (format!("${letter}mm{index}"), number, View::Vector(size))));
    }
    all.extend((0..8).map(|index| (format!("$k{index}"), 118 + index, View::Bits(8))));
    all.extend((0..8).map(|index| (format!("$st{index}"), 33 + index, View::X87)));
    all
}

static TABLE: LazyLock<Vec<(String, u64, View)>> = LazyLock::new(table);

pub fn register_names() -> impl Iterator<Item = &'static str> {
    TABLE.iter().map(|row| row.0.as_str())
}

pub fn register(name: &str) -> Option<Node> {
    let (_, number, view) = TABLE.iter().find(|row| row.0 == name)?;
    let ty = match *view {
        View::Integer(size) => Type::integer(size, size >= 4),
        View::Bits(size) => Type::integer(size, false),
        View::Pointer => Type::void().pointer(Space::Generic),
        View::X87 => Type::float(FloatKind::LongDouble),
        View::Vector(size) => {
            let views = [("f32", Scalar::Float), ("f64", Scalar::Double), ("i32", Scalar::INT), ("i64", Scalar::LONG)];
            let view = |(name, scalar): (_, Scalar)| (name, scalar_type(scalar).vector(size / scalar.size() as u64), 0);
            record(&name[1..4], size, views.map(view))
        }
    };
    Some(Node::new(ty, Op::Register(Register(*number))))
}
