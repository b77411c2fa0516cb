//! The tree of scopes and variables, and the requests that read and write it.

mod lanes;
mod runtime;
mod scopes;
mod values;

use std::ops::Range;
use std::rc::Rc;

use lanescope_engine::eval::{Expression, Format, Shape, Value, parse};
use lanescope_engine::target::{RegisterInfo, WaveId};
use lanescope_engine::{Cell, Focus, FrameRef, Object, Returned, Side, Thread};
use serde_json::json;

pub use lanes::{cell_text, spread_item, spread_waves};

use super::memory::reference;
use super::{Reply, Result, Server, page};
use crate::protocol::{
    Scope, ScopePresentationhint, ScopesArguments, SetValueResponse, SetVariableArguments, ValueFormat, Variable,
    VariablesArguments, encode,
};

/// Something that expands.
#[derive(Clone)]
pub enum Node {
    /// With whether its names mean the same in an expression, which they do only in the focused lane.
    Locals(FrameRef, bool),
    WorkItem(FrameRef),
    Lanes(FrameRef),
    AcrossLanes(FrameRef),
    SharedMemory(FrameRef),
    Registers(FrameRef),
    RegisterGroup(FrameRef, Rc<[RegisterInfo]>),
    RegisterLanes(FrameRef, RegisterInfo),
    /// One value in each lane of the frame's wave.
    Cells(FrameRef, Rc<[Cell]>),
    /// An expression in each lane of some waves.
    Items(FrameRef, Expression, Rc<[WaveId]>),
    RuntimeCall(FrameRef),
    ObjectFolders(FrameRef),
    Objects(FrameRef, Rc<[Object]>, Range<u64>),
    /// The types as which a buffer can be read.
    Elements(FrameRef, Object),
    /// A buffer as an array of a type, which has this size.
    Contents(FrameRef, Object, &'static str, u64),
    Value(Slot),
    /// Some elements of an array.
    Range(Slot, Range<u64>),
}

/// A value, and the lane that it belongs to.
#[derive(Clone)]
pub struct Slot {
    /// The frame from which it was reached, which may be another lane's.
    pub origin: FrameRef,
    pub focus: Focus,
    pub value: Value,
    pub expression: Option<String>,
    /// Whether it is only a copy of what it shows.
    pub is_copy: bool,
}

/// One row of the tree.
pub struct Item {
    name: String,
    content: Content,
}

pub enum Content {
    /// With what follows its summary.
    Value(Slot, &'static str),
    Text(String, Option<Node>),
}

impl Node {
    pub fn thread(&self) -> Thread {
        match self {
            Self::Locals(at, _)
            | Self::WorkItem(at)
            | Self::Lanes(at)
            | Self::AcrossLanes(at)
            | Self::SharedMemory(at)
            | Self::Registers(at)
            | Self::RegisterGroup(at, _)
            | Self::RegisterLanes(at, _)
            | Self::Cells(at, _)
            | Self::RuntimeCall(at)
            | Self::ObjectFolders(at)
            | Self::Objects(at, ..)
            | Self::Elements(at, _)
            | Self::Contents(at, ..)
            | Self::Items(at, ..) => at.focus.thread,
            Self::Value(slot) | Self::Range(slot, _) => slot.focus.thread,
        }
    }
}

impl Item {
    fn text(name: impl Into<String>, text: impl ToString, node: Option<Node>) -> Self {
        Self { name: name.into(), content: Content::Text(text.to_string(), node) }
    }

    pub fn value(name: impl Into<String>, slot: Slot) -> Self {
        Self { name: name.into(), content: Content::Value(slot, "") }
    }
}

impl Slot {
    pub fn own(at: FrameRef, value: Value, expression: Option<String>) -> Self {
        Self { origin: at, focus: at.focus, value, expression, is_copy: false }
    }
}

pub fn format(format: Option<ValueFormat>) -> Format {
    Format { hex: format.and_then(|format| format.hex).unwrap_or(false) }
}

impl Server {
    pub(super) fn scopes(&self, arguments: ScopesArguments) -> Reply {
        let at = self.frame(Some(arguments.frame_id))?;
        self.session.inspect()?.frame(at)?;
        let scope = |name: &str, expensive, hint, node| Scope {
            name: name.to_owned(),
            presentation_hint: hint,
            variables_reference: self.handles.add(node),
            expensive,
            ..Default::default()
        };
        let mut scopes = vec![scope("Locals", false, Some(ScopePresentationhint::Locals), Node::Locals(at, true))];
        if at.focus.thread.side == Side::Gpu {
            scopes.push(scope("Work-item", false, None, Node::WorkItem(at)));
            scopes.push(scope("Lanes", true, None, Node::Lanes(at)));
            scopes.push(scope("Across Lanes", true, None, Node::AcrossLanes(at)));
            scopes.push(scope("Shared Memory", true, None, Node::SharedMemory(at)));
        }
        if self.session.inspect()?.runtime_call(at.focus).is_some() {
            scopes.push(scope("Runtime Call", false, Some(ScopePresentationhint::Arguments), Node::RuntimeCall(at)));
        }
        if at.focus.thread.side == Side::Host && self.session.uses_runtime() {
            scopes.push(scope("GPU Objects", true, None, Node::ObjectFolders(at)));
        }
        scopes.push(scope("Registers", true, Some(ScopePresentationhint::Registers), Node::Registers(at)));
        Ok(encode(json!({"scopes": scopes})))
    }

    pub(super) fn variables(&mut self, arguments: VariablesArguments) -> Reply {
        let format = format(arguments.format);
        let items = self.children(self.handles.node(arguments.variables_reference)?, format)?;
        let wanted = page(arguments.start, arguments.count, items.len());
        let items = items.into_iter().take(wanted.end).skip(wanted.start);
        let variables: Result<Vec<_>> =
            items.map(|item| self.progress.check().and_then(|()| self.render(item, format))).collect();
        Ok(encode(json!({"variables": variables?})))
    }

    /// Their names differ, since a client names a child to write it.
    fn children(&mut self, node: Node, format: Format) -> Result<Vec<Item>> {
        let inspector = self.session.inspect()?;
        let mut items = match node {
            Node::Locals(at, has_names) => scopes::locals(inspector, at, has_names, self.show_shadowed).map(|locals| {
                let returned = self.session.returned(at.focus.thread).filter(|_| at.depth == 0);
                let item = |returned: &Returned| {
                    Item::value(format!("{} returned", returned.function), Slot::own(at, returned.value.clone(), None))
                };
                returned.map(item).into_iter().chain(locals).collect()
            }),
            Node::WorkItem(at) => scopes::work_item(inspector, at),
            Node::Lanes(at) => lanes::lanes(inspector, at),
            Node::AcrossLanes(at) => lanes::across(inspector, at, self.show_shadowed, format),
            Node::SharedMemory(at) => scopes::shared_memory(inspector, at),
            Node::Registers(at) => scopes::register_groups(inspector, at),
            Node::RegisterGroup(at, registers) => scopes::registers(inspector, at, &registers, format),
            Node::RegisterLanes(at, register) => lanes::register(inspector, at, &register),
            Node::Cells(at, cells) => Ok(lanes::cells(at, &cells)),
            Node::Items(at, expression, waves) => lanes::items(inspector, at, &expression, &waves),
            Node::RuntimeCall(at) => Ok(runtime::call(inspector, at)),
            Node::ObjectFolders(at) => Ok(self.object_folders(at)),
            Node::Objects(at, objects, range) => Ok(runtime::objects(inspector, at, &objects, range)),
            Node::Elements(at, object) => Ok(runtime::elements(at, &object)),
            Node::Contents(at, object, element, size) => self.contents(at, &object, element, size),
            Node::Value(slot) => values::children(inspector, &slot, None),
            Node::Range(slot, range) => values::children(inspector, &slot, Some(range)),
        }?;
        let mut seen = std::collections::HashMap::<String, usize>::new();
        for item in &mut items {
            let count = seen.entry(item.name.clone()).and_modify(|count| *count += 1).or_insert(1);
            if *count > 1 {
                item.name += &format!(" #{count}");
            }
        }
        Ok(items)
    }

    pub(super) fn render(&self, Item { name, content }: Item, format: Format) -> Result<Variable> {
        let (slot, suffix) = match content {
            Content::Value(slot, suffix) => (slot, suffix),
            Content::Text(value, node) => {
                let variables_reference = node.map_or(0, |node| self.handles.add(node));
                return Ok(Variable { name, value, variables_reference, ..Default::default() });
            }
        };
        let view = self.session.inspect()?.view(slot.focus.thread)?;
        let reader = view.reader();
        let expands = !matches!(slot.value.shape(&reader), Shape::Leaf | Shape::Indexed(0));
        Ok(Variable {
            name,
            value: slot.value.summary(&reader, format) + suffix,
            type_field: Some(slot.value.type_name()),
            evaluate_name: slot.expression.clone(),
            memory_reference: slot.value.address(&reader).map(|address| reference(slot.focus, address)),
            variables_reference: if expands { self.handles.add(Node::Value(slot)) } else { 0 },
            ..Default::default()
        })
    }

    pub(super) fn set_variable(&mut self, arguments: SetVariableArguments) -> Reply {
        let slot = self.child(arguments.variables_reference, &arguments.name)?;
        self.assign_and_answer(slot, &arguments.value, format(arguments.format))
    }

    /// The value that a client names by its parent.
    pub(super) fn child(&mut self, parent: i64, name: &str) -> Result<Slot> {
        let items = self.children(self.handles.node(parent)?, Format::default())?;
        let (item, name) = (items.into_iter().find(|item| item.name == name), crate::config::shorten(name));
        match item.ok_or_else(|| format!("there is no `{name}` here"))?.content {
            Content::Value(slot, _) if slot.is_copy => {
                Err("this is a copy of the buffer; change or watch it from a kernel's frame".into())
            }
            Content::Value(slot, _) => Ok(slot),
            Content::Text(_, Some(_)) => {
                Err(format!("`{name}` stands for many values; expand it and choose one").into())
            }
            Content::Text(_, None) => Err(format!("`{name}` is not a value in the program").into()),
        }
    }

    pub(super) fn assign_and_answer(&mut self, slot: Slot, source: &str, format: Format) -> Reply {
        self.assign(&slot, &parse(source)?)?;
        let variable = self.render(Item::value("", slot), format)?;
        Ok(encode(SetValueResponse {
            value: variable.value,
            type_field: variable.type_field,
            variables_reference: Some(variable.variables_reference),
            ..Default::default()
        }))
    }

    /// `source` is evaluated in the lane that is written.
    pub(super) fn assign(&mut self, slot: &Slot, source: &Expression) -> Result<()> {
        let inspector = self.session.inspect()?;
        let at = inspector.same_frame(slot.origin, slot.focus)?.unwrap_or(FrameRef { focus: slot.focus, depth: 0 });
        let source = self.value_with_calls(at, source)?.0;
        let writes = slot.value.assign(&self.session.inspect()?.view(slot.focus.thread)?.reader(), &source)?;
        self.session.write(slot.focus, &writes)?;
        self.invalidate(&["variables"]);
        Ok(())
    }
}
