//! Which instructions are the program's own arithmetic, in code that was not optimised.
//!
//! The compiler spells out division, roots, logarithms and powers in several instructions, and the maths library does
//! the rest. Both make NaNs and infinities on the way and throw them away, so each is judged as a whole.

use std::ops::Range;

use crate::gfx12::instruction::{Encoding, Instruction};
use crate::gfx12::opcodes::Effect;
use crate::gfx12::value::Type;

/// The library's functions that can make a NaN or an infinity, by how many floats they take first.
const FUNCTIONS: [&str; 4] = [
    "acos acosh acospi asin asinh asinpi atanh cosh sinh exp exp2 exp10 expm1 log log2 log10 log1p logb lgamma tgamma \
     sqrt rsqrt rcbrt recip tanpi erfinv erfcinv erfcx ncdfinv y0 y1 i0 i1 pown rootn ldexp scalbn \
     sin cos tan sinpi cospi sincos sincospi",
    "pow powr fmod remainder remquo hypot rhypot fdim add sub mul div",
    "fma mad fmuladd len3 rlen3",
    "len4 rlen4",
];

/// Words of the opcodes that the compiler builds longer sequences around.
const SPELLED_OUT: [&str; 9] = ["sqrt", "rsq", "log", "exp", "trunc", "floor", "rndne", "fract", "class"];

/// A function of AMD's device libraries.
pub struct Routine {
    pub name: String,
    /// In bytes, from the start of the code.
    pub span: Range<u64>,
}

#[derive(Clone, Copy)]
pub struct Function {
    pub name: &'static str,
    pub operands: usize,
    pub kind: Type,
}

/// What the compiler spells out. Each compares its argument with a constant.
#[derive(Clone, Copy)]
pub enum Expansion {
    Root,
    Logarithm,
    PowerOfTwo,
    /// The constant is the largest argument whose power is finite.
    Power,
}

#[derive(Clone, Copy)]
pub enum Role {
    /// It computes no float, or only a part of one.
    Quiet,
    /// Unless it `is_alone`, it may be in the tail of an idiom, where infinities come and go.
    Operation { is_alone: bool },
    /// The comparison that has the argument as its first source.
    Opens(Expansion),
    /// The first instruction of a function of the library.
    Entry(Function),
}

pub struct Idioms {
    pub roles: Vec<Role>,
    pub is_in_library: Vec<bool>,
}

impl Function {
    /// Of a name like `__ocml_native_log_f32` or `__ocml_div_rte_f64`.
    fn named(symbol: &str) -> Option<Self> {
        let (name, suffix) = symbol.strip_prefix("__ocml_")?.trim_start_matches("native_").rsplit_once('_')?;
        let (_, kind) =
            [("f16", Type::F16), ("f32", Type::F32), ("f64", Type::F64)].into_iter().find(|(own, _)| *own == suffix)?;
        (1..).zip(FUNCTIONS).find_map(|(operands, names)| {
            let name = names.split_whitespace().find(|known| name.split('_').next() == Some(known))?;
            Some(Self { name, operands, kind })
        })
    }
}

impl Idioms {
    pub fn new(instructions: &[Instruction], library: &[Routine]) -> Self {
        let computes_float = |Instruction { opcode, .. }: &Instruction| {
            let is_integer_division = opcode.name == "v_rcp_iflag_f32";
            opcode.result.is_float() && opcode.sources.iter().any(|kind| kind.is_float()) && !is_integer_division
        };
        let role =
            |instruction| if computes_float(instruction) { Role::Operation { is_alone: true } } else { Role::Quiet };
        let (mut roles, mut start): (Vec<_>, _) = (instructions.iter().map(role).collect(), 0);
        // Nothing but spills comes in the middle of an idiom.
        let is_boundary = |instruction: &Instruction| match instruction.opcode.effect {
            Effect::Transfer(_) => instruction.encoding != Encoding::Scratch,
            Effect::Control(_) => true,
            _ => false,
        };
        for stretch in instructions.split_inclusive(is_boundary) {
            if stretch.iter().any(|instruction| SPELLED_OUT.iter().any(|word| instruction.opcode.name.contains(word))) {
                let own =
                    roles[start..][..stretch.len()].iter_mut().filter(|role| matches!(role, Role::Operation { .. }));
                own.for_each(|role| *role = Role::Operation { is_alone: false });
            }
            (0..stretch.len()).for_each(|at| mark(stretch, at, &mut roles[start..][..stretch.len()]));
            start += stretch.len();
        }
        let mut is_in_library = vec![false; instructions.len()];
        for Routine { name, span } in library {
            let [first, end] = [span.start, span.end]
                .map(|offset| instructions.partition_point(|instruction| u64::from(instruction.offset) < offset));
            roles[first..end].fill(Role::Quiet);
            is_in_library[first..end].fill(true);
            if let Some(function) = Function::named(name).filter(|_| first < end) {
                roles[first] = Role::Entry(function);
            }
        }
        Self { roles, is_in_library }
    }
}

/// Gives the roles of the idiom whose telling instruction is `at`, if there is one.
fn mark(stretch: &[Instruction], at: usize, roles: &mut [Role]) {
    let is = |index: &usize, prefix: &str| stretch[*index].opcode.name.starts_with(prefix);
    let before = |end: usize, prefix: &str| (0..end).rfind(|index| is(index, prefix));
    let after = |prefix: &str| (at..stretch.len()).find(|index| is(index, prefix));
    let expansion = match stretch[at].opcode.name {
        "v_div_fixup_f16" => return roles[before(at, "v_rcp_").unwrap_or(0)..at].fill(Role::Quiet),
        "v_div_fixup_f32" | "v_div_fixup_f64" => {
            let first = before(at, "v_div_scale").and_then(|second| before(second, "v_div_scale"));
            return roles[first.unwrap_or(0)..at].fill(Role::Quiet);
        }
        "v_exp_f32" if let Some(rounding) = before(at, "v_rndne_f32") => {
            let (first, last) = (before(rounding, "v_mul_f32").unwrap_or(0), after("v_ldexp_f32").unwrap_or(at));
            roles[first..=last].fill(Role::Quiet);
            return after("v_cmp_gt_f32").into_iter().for_each(|test| roles[test] = Role::Opens(Expansion::Power));
        }
        "v_exp_f32" => Expansion::PowerOfTwo,
        "v_sqrt_f32" | "v_rsq_f64" => Expansion::Root,
        "v_log_f32" => Expansion::Logarithm,
        _ => return,
    };
    // With no choice of a scale before it, the program has asked for the bare instruction.
    let Some(choice) = before(at, "v_cndmask") else { return };
    let test = before(choice, "v_cmp_lt_f").filter(|&test| stretch[test].sources[1].vector().is_none());
    roles[test.unwrap_or(0)..=at].fill(Role::Quiet);
    test.into_iter().for_each(|test| roles[test] = Role::Opens(expansion));
}
