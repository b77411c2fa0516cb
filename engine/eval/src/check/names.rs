//! What a name means at a site.

use std::sync::Arc;

use lanescope_symbols::{DebugLevel, Module, Place, TemplateArgument, Type, Variable};
use lanescope_target::{Address, Space};

use super::{Checker, added_names};
use crate::Error;
use crate::error::{Result, nearest};
use crate::node::{Node, Op};
use crate::scalar::Number;
use crate::types::{Class, Field, builtin_type, defined, fields, record_of};

/// A closure's captured `this` is never a closure, unless the debug info is damaged.
const MAX_CLOSURES: usize = 8;
const MAX_SUGGESTIONS: usize = 2000;

#[derive(Clone)]
pub struct Binding {
    pub name: Arc<str>,
    pub node: Node,
    pub line: u32,
    pub shadowed: bool,
    pub kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Local,
    /// Such as the iterator of a range-based loop.
    CompilerMade,
    Capture,
    /// Of `this`.
    Member,
}

impl Checker<'_> {
    /// Arguments and locals, with captures in the place of their closure, and then the members of `this`.
    pub(super) fn bind_frame(&self) -> Vec<Binding> {
        let Some(module) = self.site.module() else { return Vec::new() };
        let (mut bindings, mut captures) = (Vec::new(), Vec::new());
        for variable in module.locals(self.site.pc, self.site.inline_depth) {
            let binding = self.bind(module, &variable);
            let is_receiver = variable.is_parameter && ["this", "__closure"].contains(&&*variable.name);
            match is_receiver.then(|| self.captures(&binding.node, MAX_CLOSURES)).flatten() {
                Some(found) => captures = found,
                None => bindings.push((binding, variable.artificial)),
            }
        }
        // gcc describes each capture again, as an artificial local.
        bindings.retain(|(local, artificial)| !artificial || captures.iter().all(|capture| capture.name != local.name));
        let mut bindings: Vec<Binding> = bindings.into_iter().map(|(binding, _)| binding).collect();
        append(&mut bindings, captures);
        let this = bindings.iter().find(|binding| &*binding.name == "this" && !binding.shadowed);
        let object = this.and_then(|this| self.deref(this.node.clone()).ok());
        append(&mut bindings, object.map_or_else(Vec::new, |object| self.members(&object, Kind::Member)));
        bindings
    }

    pub fn bind(&self, module: &Arc<Module>, variable: &Variable) -> Binding {
        let is_internal = variable.name.starts_with('.') || variable.artificial && variable.name.starts_with("__");
        let is_internal = is_internal || variable.name.is_empty();
        Binding {
            name: variable.name.clone(),
            node: self.object(&variable.ty, Op::Variable(module.clone(), variable.clone())),
            line: variable.line,
            shadowed: variable.shadowed,
            kind: if is_internal { Kind::CompilerMade } else { Kind::Local },
        }
    }

    /// `None` unless `receiver` points to a closure.
    fn captures(&self, receiver: &Node, depth: usize) -> Option<Vec<Binding>> {
        let closure = self.deref(receiver.clone()).ok()?;
        record_of(&closure.ty).filter(|record| record.is_closure && depth > 0)?;
        let mut captures = self.members(&closure, Kind::Capture);
        let Some(position) = captures.iter().position(|capture| &*capture.name == "this") else {
            return Some(captures);
        };
        let this = &mut captures[position].node;
        // `[*this]` captures a copy of the object.
        if record_of(&this.ty).is_some() {
            *this = Node::new(this.ty.pointer(Space::Generic), Op::AddressOf(this.clone().into()));
        }
        if let Some(outer) = self.captures(this, depth - 1) {
            captures.remove(position);
            append(&mut captures, outer);
        }
        Some(captures)
    }

    fn members(&self, object: &Node, kind: Kind) -> Vec<Binding> {
        let bind = |field: Field| {
            let node = self.field(object.clone(), &field);
            Binding { name: field.name, node, line: 0, shadowed: field.hidden, kind }
        };
        fields(&object.ty).into_iter().map(bind).collect()
    }

    pub(super) fn name(&self, name: &str) -> Result<Node> {
        match self.program_name(name) {
            Some(node) => Ok(node),
            None => self.added_name(name).unwrap_or_else(|| Err(self.unknown(name))),
        }
    }

    pub(super) fn program_name(&self, name: &str) -> Option<Node> {
        // CUDA's headers declare these as variables, but no memory holds them.
        let is_added = name.starts_with('$') || self.site.on_gpu && added_names(true).any(|added| added == name);
        self.frame_name(name).or_else(|| if is_added { None } else { self.outer_name(name) })
    }

    pub(super) fn frame_name(&self, name: &str) -> Option<Node> {
        self.bindings
            .iter()
            .find(|binding| *binding.name == *name && !binding.shadowed)
            .map(|binding| binding.node.clone())
    }

    fn outer_name(&self, name: &str) -> Option<Node> {
        let from = Some(self.site.pc);
        let in_module = |module: &Arc<Module>| {
            let shared = || module.shared_variables(self.site.pc).into_iter().find(|variable| *variable.name == *name);
            if let Some(variable) = module.global(name, from).or_else(|| module.contains(self.site.pc).then(shared)?) {
                return Some(self.bind(module, &variable).node);
            }
            if let Some((ty, value)) = module.enumerator(name, from) {
                return integer_of(ty, value);
            }
            let (ty, entry) = module.function(name, from)?;
            Some(Node::new(ty, Op::Fixed(Place::Memory(Address::generic(entry.0)))))
        };
        if self.template_parameter(name).is_some() {
            return None;
        }
        let nearby = self.template_constant(name).or_else(|| self.host_variable(name));
        nearby.or_else(|| self.name_in_class(name)).or_else(|| self.site.search(in_module))
    }

    fn template_argument(&self, name: &str) -> Option<TemplateArgument> {
        let mut arguments = self.site.module()?.template_arguments(self.site.pc, self.site.inline_depth);
        // SPIR-V describes only a class's.
        let object = self.frame_name("this").and_then(|this| self.deref(this).ok());
        arguments.extend(object.iter().filter_map(|it| record_of(&it.ty)).flat_map(|it| it.template_arguments.clone()));
        arguments.into_iter().find(|argument| *argument.name == *name)
    }

    fn template_constant(&self, name: &str) -> Option<Node> {
        let TemplateArgument { ty, value, .. } = self.template_argument(name)?;
        integer_of(ty, value?)
    }

    fn host_variable(&self, name: &str) -> Option<Node> {
        let module = self.site.module()?;
        let variable = module.host_variables(self.site.pc).into_iter().find(|variable| *variable.name == *name)?;
        Some(self.bind(module, &variable).node)
    }

    fn name_in_class(&self, name: &str) -> Option<Node> {
        match name.rsplit_once("::") {
            Some(("", _)) => None,
            Some((class, name)) => self.static_member(&self.find_type(class)?, name),
            None => self.static_member(&self.deref(self.frame_name("this")?).ok()?.ty, name),
        }
    }

    pub(super) fn find_type(&self, name: &str) -> Option<Type> {
        let builtin = builtin_type(name);
        // Only the program's own module may give these names another meaning, as CUDA does to `float3`.
        let found = match builtin {
            Some(_) if name.contains(' ') || name.ends_with("_t") => None,
            Some(_) => self.site.module().and_then(|module| module.find_type(name, Some(self.site.pc))),
            None => self
                .template_parameter(name)
                .or_else(|| self.site.search(|module| module.find_type(name, Some(self.site.pc)))),
        };
        found.map(|ty| defined(&ty, self.site.modules)).or(builtin)
    }

    fn template_parameter(&self, name: &str) -> Option<Type> {
        self.template_argument(name).filter(|argument| argument.value.is_none()).map(|argument| argument.ty)
    }

    pub(super) fn names_a_type(&self, name: &str) -> bool {
        !name.starts_with('$')
            && self.frame_name(name).is_none()
            && self.find_type(name).is_some()
            && self.program_name(name).is_none()
    }

    fn unknown(&self, name: &str) -> Error {
        let described = self.site.module().is_some_and(|module| module.debug_level() == DebugLevel::Full);
        if !described && !name.starts_with('$') {
            return Error::NoDebugInfo { name: name.into() };
        }
        if self.find_type(name).is_some() {
            return Error::Invalid(format!("`{name}` is a type, not a value"));
        }
        let own =
            self.bindings.iter().filter(|binding| binding.kind != Kind::CompilerMade).map(|binding| &binding.name);
        let nearest = nearest(name, own).or_else(|| nearest(name, added_names(self.site.on_gpu)));
        Error::UnknownName { name: name.into(), nearest: nearest.or_else(|| self.nearest_outer(name)) }
    }

    pub(super) fn nearest_outer(&self, name: &str) -> Option<String> {
        let initial: String = name.chars().take(2).collect();
        nearest(name, self.site.module()?.names_with_prefix(&initial, MAX_SUGGESTIONS))
    }
}

fn integer_of(ty: Type, value: i128) -> Option<Node> {
    let Class::Number(scalar) = Class::of(&ty) else { return None };
    Some(Node::bytes(ty, scalar.bytes(Number::Integer(value))))
}

/// Adds names that the present ones hide.
fn append(bindings: &mut Vec<Binding>, outer: Vec<Binding>) {
    let hide = |binding: Binding| {
        let shadowed = binding.shadowed || bindings.iter().any(|inner| inner.name == binding.name);
        Binding { shadowed, ..binding }
    };
    let outer: Vec<Binding> = outer.into_iter().map(hide).collect();
    bindings.extend(outer);
}
