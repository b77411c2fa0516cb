//! The names that the debugger adds to the program's.

use lanescope_symbols::Type;
use lanescope_target::{Register, Space};

use super::Checker;
use crate::error::Result;
use crate::geometry::{Fact, Triple};
use crate::node::{Node, Op};
use crate::scalar::Scalar;
use crate::types::{record, scalar_type};
use crate::{Error, Spread};

const TRIPLES: [(&str, Triple, Scalar); 10] = [
    ("$global", Triple::Global, Scalar::ULONG),
    ("$local", Triple::Local, Scalar::ULONG),
    ("$group", Triple::Group, Scalar::ULONG),
    ("$_workitem_global_id", Triple::Global, Scalar::ULONG),
    ("$_workitem_local_id", Triple::Local, Scalar::ULONG),
    ("$_thread_workgroup", Triple::Group, Scalar::ULONG),
    ("threadIdx", Triple::Local, Scalar::UINT),
    ("blockIdx", Triple::Group, Scalar::UINT),
    ("blockDim", Triple::LocalSize, Scalar::UINT),
    ("gridDim", Triple::GroupCount, Scalar::UINT),
];

const FACTS: [(&str, Fact, Scalar); 6] = [
    ("$lane", Fact::Lane, Scalar::INT),
    ("$_lane", Fact::Lane, Scalar::INT),
    ("$_simd_lane", Fact::Lane, Scalar::INT),
    ("$active_mask", Fact::ActiveMask, Scalar::ULONG),
    ("$dispatch", Fact::Ordinal, Scalar::LONG),
    ("warpSize", Fact::Width, Scalar::INT),
];

/// In the order of their DWARF numbers on x86-64.
const REGISTERS: [&str; 33] = [
    "$rax", "$rdx", "$rcx", "$rbx", "$rsi", "$rdi", "$rbp", "$rsp", "$r8", "$r9", "$r10", "$r11", "$r12", "$r13",
    "$r14", "$r15", "$rip", "$xmm0", "$xmm1", "$xmm2", "$xmm3", "$xmm4", "$xmm5", "$xmm6", "$xmm7", "$xmm8", "$xmm9",
    "$xmm10", "$xmm11", "$xmm12", "$xmm13", "$xmm14", "$xmm15",
];

/// Other names for registers or their low parts: the DWARF number and the size.
const ALIASES: [(&str, u64, u8); 11] = [
    ("$eax", 0, 4),
    ("$edx", 1, 4),
    ("$ecx", 2, 4),
    ("$ebx", 3, 4),
    ("$esi", 4, 4),
    ("$edi", 5, 4),
    ("$fp", 6, 8),
    ("$sp", 7, 8),
    ("$pc", 16, 8),
    ("$eflags", 49, 4),
    ("$fs_base", 58, 8),
];

pub fn added_names(on_gpu: bool) -> impl Iterator<Item = &'static str> {
    let gpu = TRIPLES.iter().map(|row| row.0).chain(FACTS.iter().map(|row| row.0)).chain(["$kernel"]);
    let host = REGISTERS.into_iter().chain(ALIASES.iter().map(|row| row.0));
    gpu.filter(move |_| on_gpu).chain(host.filter(move |_| !on_gpu))
}

impl Checker<'_> {
    /// `None` if the debugger has no such name.
    pub(super) fn added_name(&self, name: &str) -> Option<Result<Node>> {
        if Spread::named(name).is_some() {
            return Some(Err(Error::Invalid(format!("`{name}` takes an expression, as in `{name}(x)`"))));
        }
        if let Some(node) = register(name) {
            return Some(if self.site.on_gpu {
                Err(Error::OtherSide { name: name.into(), side: "host" })
            } else {
                Ok(node)
            });
        }
        let node = gpu_name(name)?;
        // A host thread is a wave of one lane.
        let on_both_sides = matches!(node.op, Op::Fact(Fact::Lane | Fact::ActiveMask));
        Some(if on_both_sides { Ok(node) } else { self.require_gpu(name).map(|()| node) })
    }

    pub(super) fn require_gpu(&self, name: &str) -> Result<()> {
        if self.site.on_gpu { Ok(()) } else { Err(Error::OtherSide { name: name.into(), side: "GPU" }) }
    }
}

fn gpu_name(name: &str) -> Option<Node> {
    if let Some((_, triple, scalar)) = TRIPLES.into_iter().find(|row| row.0 == name) {
        return Some(Node::new(scalar_type(scalar).vector(3), Op::Triple(triple, None)));
    }
    if let Some((_, fact, scalar)) = FACTS.into_iter().find(|row| row.0 == name) {
        return Some(Node::new(scalar_type(scalar), Op::Fact(fact)));
    }
    (name == "$kernel").then(|| Node::new(Type::char().array(None), Op::Kernel(<_>::default())))
}

fn register(name: &str) -> Option<Node> {
    let whole = REGISTERS.iter().position(|known| *known == name).map(|number| (number as u64, 8));
    let (number, size) = whole.or_else(|| ALIASES.into_iter().find(|row| row.0 == name).map(|row| (row.1, row.2)))?;
    let ty = match number {
        6 | 7 | 16 | 58 => Type::void().pointer(Space::Generic),
        17..=32 => {
            let views = [("f32", Scalar::Float), ("f64", Scalar::Double), ("i32", Scalar::INT), ("i64", Scalar::LONG)];
            record(
                "xmm",
                16,
                views.map(|(name, scalar)| (name, scalar_type(scalar).vector(16 / scalar.size() as u64), 0)),
            )
        }
        _ => Type::integer(size.into(), true),
    };
    Some(Node::new(ty, Op::Register(Register(number))))
}
