//! Calls of the program's own functions.

use lanescope_symbols::Type;
use lanescope_target::{Passing, Space};

use super::operators::{decay, string_literal};
use super::overloads::{Candidate, Signature};
use super::prototypes::prototype;
use super::{Checker, access, casts};
use crate::Error;
use crate::error::{Result, refuse};
use crate::node::{Invocation, Node, Op};
use crate::scalar::Scalar;
use crate::types::{
    Class, alignment, classes_of, defined, gpu_passing, is_non_trivial, is_reference, passing, record_of, same_type,
    scalar_type,
};

/// An argument, as the callee will get it.
enum Passed {
    Value(Node),
    /// The address of a copy of something that is not in memory.
    Temporary(Node),
}

impl Checker<'_> {
    /// `None` if the program has no function of this name. `result` is the type that the call is cast to.
    pub(super) fn call_by_name(&self, name: &str, arguments: &[Node], result: Option<&Type>) -> Option<Result<Node>> {
        if let Some(value) = self.program_name(name).filter(|value| !matches!(value.class(), Class::Function)) {
            return Some(self.call_value(value, arguments));
        }
        let this = self.program_name("this").and_then(|this| self.deref(this).ok());
        let methods = this.map(|this| self.methods(&this, name)).filter(|methods| !methods.is_empty());
        let candidates = methods.or_else(|| Some(self.free_functions(name)).filter(|found| !found.is_empty()))?;
        Some(self.allow_call(name).and_then(|()| {
            let mut chosen = self.choose(name, candidates, arguments)?;
            if chosen.signature.is_none() {
                chosen.signature = Some(assumed_signature(name, arguments, result)?);
                chosen = self.choose(name, vec![chosen], arguments)?;
            }
            self.invoke(chosen, arguments)
        }))
    }

    /// `None` if the class has no such method, or the compiler has made no code for it.
    pub(super) fn call_method(&self, object: &Node, name: &str, arguments: &[Node]) -> Option<Result<Node>> {
        let candidates = Some(self.methods(object, name)).filter(|found| !found.is_empty())?;
        Some(self.allow_call(name).and_then(|()| self.invoke(self.choose(name, candidates, arguments)?, arguments)))
    }

    /// An overloaded operator: a method of the first operand, or a function beside it or beside the second.
    pub(super) fn call_operator(&self, symbol: &str, operands: &[Node]) -> Option<Result<Node>> {
        let name = format!("operator{symbol}");
        let classes = operands.iter().filter(|operand| record_of(&operand.ty).is_some());
        classes.clone().next()?;
        let namespaces = classes.filter_map(|operand| {
            let class = operand.ty.strip().name();
            Some(format!("{}::{name}", class.split('<').next()?.rsplit_once("::")?.0))
        });
        self.call_method(&operands[0], &name, &operands[1..]).or_else(|| {
            let names = std::iter::once(name.clone()).chain(namespaces);
            let chosen = names.filter_map(|found| self.choose(&name, self.free_functions(&found), operands).ok());
            let chosen = chosen.into_iter().find(|chosen| chosen.signature.is_some())?;
            Some(self.allow_call(&name).and_then(|()| self.invoke(chosen, operands)))
        })
    }

    /// A pointer to a function, or an object with a call operator.
    pub(super) fn call_value(&self, callee: Node, arguments: &[Node]) -> Result<Node> {
        if let Some(call) = self.call_method(&callee, "operator()", arguments) {
            return call;
        }
        let function = decay(callee);
        let signature = if let Class::Pointer(to) = function.class() { Signature::of(&to.target, false) } else { None };
        if signature.is_none() {
            refuse!("`{}` is not a function, or the compiler has made no code for its call operator", function.ty);
        }
        self.allow_call("this function")?;
        let candidate = Candidate { function, indirect: false, signature, this: None };
        self.invoke(self.choose("this function", vec![candidate], arguments)?, arguments)
    }

    fn allow_call(&self, name: &str) -> Result<()> {
        if self.calls.get().is_some() { Ok(()) } else { Err(Error::WouldCall { name: name.into() }) }
    }

    fn invoke(&self, candidate: Candidate, arguments: &[Node]) -> Result<Node> {
        let Candidate { mut function, indirect, signature: Some(signature), this } = candidate else {
            refuse!("this function has no debug info, so it cannot be called")
        };
        if indirect {
            function = self.raw_call(function.clone(), Vec::new(), &function.ty)?;
        }
        let mut passed = Vec::from_iter(this.map(by_address).transpose()?);
        for (index, argument) in arguments.iter().enumerate() {
            passed.push(self.argument(signature.parameters.get(index), argument.clone())?);
        }
        let result = defined(&signature.result, self.site.modules);
        // Temporaries are on the stack, and end with the call. A result may point into them.
        if !matches!(Class::of(&result), Class::Number(_) | Class::Vector(_) | Class::Opaque) {
            passed = passed.into_iter().map(|argument| self.lasting(argument)).collect::<Result<_>>()?;
        }
        if record_of(&result).is_none() || !is_non_trivial(&result) {
            let call = self.raw_call(function, passed, &result)?;
            return Ok(self.object(&result, call.op));
        }
        // Such an object may point into itself, so it has to stay where it is made.
        passed.insert(0, Passed::Value(self.allocate(&result)?));
        self.deref(self.raw_call(function, passed, &result.pointer(Space::Generic))?)
    }

    /// With no parameter, it is one of the variable arguments.
    fn argument(&self, parameter: Option<&Type>, argument: Node) -> Result<Passed> {
        if string_literal(&argument).is_some() {
            return Ok(Passed::Temporary(argument));
        }
        let Some(parameter) = parameter else {
            let argument = decay(argument);
            return Ok(Passed::Value(match argument.class() {
                Class::Number(Scalar::Float | Scalar::Half) => argument.convert(scalar_type(Scalar::Double)),
                Class::Number(scalar) => argument.convert(scalar_type(scalar.promoted())),
                _ => argument,
            }));
        };
        let reference = if let Class::Pointer(to) = Class::of(parameter) { Some(to.target) } else { None };
        let reference = reference.filter(|_| is_reference(parameter));
        let wanted = defined(reference.as_ref().unwrap_or(parameter), self.site.modules);
        let base = classes_of(&argument.ty).into_iter().find(|(class, _)| same_type(class, &wanted));
        let value = match base {
            Some((_, path)) => Node::new(wanted.clone(), self.follow(argument, &path).op),
            None if same_type(&wanted, &argument.ty) && !matches!(argument.op, Op::BitField(..)) => argument,
            None => casts::construct(wanted.clone(), vec![argument])?,
        };
        match value.class() {
            _ if reference.is_some() => by_address(value),
            _ if record_of(&wanted).is_some() && is_non_trivial(&wanted) => {
                refuse!("passing a `{wanted}` by value needs its copy constructor, which cannot be called")
            }
            // Clang counts on the caller to widen a small integer.
            Class::Number(scalar)
                if scalar.promoted() != scalar && !self.site.on_gpu && record_of(&wanted).is_none() =>
            {
                Ok(Passed::Value(value.convert(scalar_type(Scalar::INT))))
            }
            _ => Ok(Passed::Value(value)),
        }
    }

    /// Moves a temporary to the heap, where it stays.
    fn lasting(&self, argument: Passed) -> Result<Passed> {
        let Passed::Temporary(value) = &argument else { return Ok(argument) };
        let (room, size) = (self.allocate(&value.ty)?, Node::integer(Scalar::ULONG, access::known_size(&value.ty)?));
        self.library_call("memcpy", vec![Passed::Value(room), argument, Passed::Value(size)]).map(Passed::Value)
    }

    fn allocate(&self, ty: &Type) -> Result<Node> {
        let alignment = alignment(ty).max(16);
        let sizes = [alignment, access::known_size(ty)?.max(1).next_multiple_of(alignment)];
        self.library_call("aligned_alloc", sizes.map(|size| Passed::Value(Node::integer(Scalar::ULONG, size))).into())
    }

    /// Of a function that returns a pointer.
    fn library_call(&self, name: &str, arguments: Vec<Passed>) -> Result<Node> {
        let Some(Candidate { function, indirect, .. }) = self.free_functions(name).pop().filter(|_| !self.site.on_gpu)
        else {
            refuse!("this call needs memory for its result or an argument, and there is no `{name}` here")
        };
        let pointer = function.ty.clone();
        let function = if indirect { self.raw_call(function, Vec::new(), &pointer)? } else { function };
        self.raw_call(function, arguments, &pointer)
    }

    fn raw_call(&self, function: Node, arguments: Vec<Passed>, result: &Type) -> Result<Node> {
        let classify = |ty: &Type, is_result| {
            let found = if self.site.on_gpu { gpu_passing(ty) } else { passing(ty, is_result) };
            found.ok_or_else(|| Error::Invalid(format!("it is not known how a `{ty}` is passed")))
        };
        let classified = |argument| match argument {
            Passed::Value(node) => classify(&node.ty, false).map(|passing| (node, passing)),
            Passed::Temporary(node) => Ok((node, Passing::Temporary)),
        };
        let number = self.calls.get().unwrap_or(0);
        self.calls.set(Some(number + 1));
        let arguments = arguments.into_iter().map(classified).collect::<Result<_>>()?;
        let invocation = Invocation { number, function, arguments, result: classify(result, true)? };
        Ok(Node::new(result.clone(), Op::Call(invocation.into())))
    }
}

fn by_address(value: Node) -> Result<Passed> {
    if value.is_object() { access::address_of(value).map(Passed::Value) } else { Ok(Passed::Temporary(value)) }
}

/// Without debug info, a cast gives the result's type and the arguments are taken as they are, as in gdb.
fn assumed_signature(name: &str, arguments: &[Node], result: Option<&Type>) -> Result<Signature> {
    if let Some(known) = prototype(name.trim_start_matches("std::")) {
        return Ok(known);
    }
    let Some(result) = result else {
        refuse!("`{name}` has no debug info; give its result's type with a cast, as in `(int){name}(...)`")
    };
    let variadic = name.ends_with("printf");
    let parameters = arguments.iter().filter(|_| !variadic).map(|argument| decay(argument.clone()).ty).collect();
    Ok(Signature { result: result.clone(), parameters, variadic, is_const: false })
}
