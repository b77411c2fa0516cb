//! An expression that calls the program's functions. This crate runs nothing, so it hands out one call at a time.

use lanescope_symbols::Place;
use lanescope_target::{Argument, Call, Lane, Passing, Pc, Space};

use crate::error::{Result, refuse};
use crate::node::{Invocation, Node, Op};
use crate::run::{bytes_of, space_of, values};
use crate::types::Class;
use crate::value::Origin;
use crate::{Scope, Values};

/// Each call that has returned is replaced by its result, and each `?:`, `&&` and `||` that guards a call by the side
/// that it chose, since the call may change what the choice was made on.
pub struct Calling {
    pub(crate) root: Node,
    pub(crate) origin: Origin,
    pub(crate) under_way: Option<usize>,
}

impl Calling {
    /// The next call to make in the lowest of the scope's lanes. [`Calling::returned`] must follow it.
    pub fn next_call(&mut self, scope: &Scope) -> Result<Option<Call>> {
        let Some(lane) = scope.lanes.lowest() else { refuse!("no lane is in this frame") };
        let found = first_call(&mut self.root, scope, lane)?;
        self.under_way = found.as_ref().map(|(number, _)| *number);
        Ok(found.map(|(_, call)| call))
    }

    pub fn returned(&mut self, result: Vec<u8>) {
        if let Some(number) = self.under_way.take() {
            replace(&mut self.root, number, &Place::Bytes(result.into()));
        }
    }

    /// The value, once there is no next call.
    pub fn finish(&self, scope: &Scope) -> Values {
        values(&self.root, scope, self.origin)
    }
}

fn has_call(node: &mut Node) -> bool {
    matches!(node.op, Op::Call(_)) || node.op.operands().into_iter().any(has_call)
}

fn first_call(node: &mut Node, scope: &Scope, lane: Lane) -> Result<Option<(usize, Call)>> {
    if let Op::Conditional(condition, yes, no) = &mut node.op
        && !has_call(condition)
        && (has_call(yes) || has_call(no))
    {
        let chosen = if bytes_of(condition, scope, lane, 1)? == [0] { no } else { yes };
        node.op = chosen.op.clone();
        return first_call(node, scope, lane);
    }
    for operand in node.op.operands() {
        if let Some(found) = first_call(operand, scope, lane)? {
            return Ok(Some(found));
        }
    }
    let Op::Call(invocation) = &node.op else { return Ok(None) };
    prepare(invocation, scope, lane).map(|call| Some((invocation.number, call)))
}

fn prepare(invocation: &Invocation, scope: &Scope, lane: Lane) -> Result<Call> {
    let entry = crate::scalar::bits_of(&bytes_of(&invocation.function, scope, lane, 8)?) as u64;
    if entry == 0 {
        refuse!("the pointer to the function is null");
    }
    let mut arguments = Vec::new();
    for (node, passing) in &invocation.arguments {
        let bytes = bytes_of(node, scope, lane, node.ty.size().unwrap_or(0) as usize)?;
        let is_address = matches!((passing, node.class()), (Passing::Gpu { size: 8, .. }, Class::Pointer(_)));
        let passing = match is_address.then(|| space_of(node, scope, lane)) {
            Some(space @ (Space::Shared | Space::Private)) => Passing::Offset(space),
            _ => passing.clone(),
        };
        arguments.push(Argument { bytes, passing });
    }
    Ok(Call { wave: scope.wave.id, lane, function: Pc(entry), arguments, result: invocation.result.clone() })
}

/// One call may stand in several places, as the object of `.back()` does.
fn replace(node: &mut Node, number: usize, result: &Place) {
    match &node.op {
        Op::Call(invocation) if invocation.number == number => node.op = Op::Fixed(result.clone()),
        _ => node.op.operands().into_iter().for_each(|operand| replace(operand, number, result)),
    }
}
