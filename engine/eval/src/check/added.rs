//! The names that the debugger adds to the program's.

use lanescope_symbols::Type;

use super::Checker;
use super::registers::{register, register_names};
use crate::error::Result;
use crate::geometry::{Fact, Triple};
use crate::node::{Node, Op};
use crate::scalar::Scalar;
use crate::types::scalar_type;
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

pub fn added_names(on_gpu: bool) -> impl Iterator<Item = &'static str> {
    let gpu = TRIPLES.iter().map(|row| row.0).chain(FACTS.iter().map(|row| row.0)).chain(["$kernel"]);
    let host = register_names();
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
        if let (Op::Triple(Triple::Global, _), Some(id)) = (&node.op, self.id_on_cpu()) {
            return Some(Ok(id));
        }
        // A host thread is a wave of one lane.
        let on_both_sides = matches!(node.op, Op::Fact(Fact::Lane | Fact::ActiveMask));
        Some(if on_both_sides { Ok(node) } else { self.require_gpu(name).map(|()| node) })
    }

    /// Intel's CPU runtime gives each function of a kernel these locals. It has none for the other ids.
    pub(super) fn id_on_cpu(&self) -> Option<Node> {
        let parts = (0..3).map(|axis| self.frame_name(&format!("__ocl_dbg_gid{axis}"))).collect::<Option<_>>()?;
        Some(Node::new(scalar_type(Scalar::ULONG).vector(3), Op::Gather(parts)))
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
