//! The scopes of a host frame that show the GPU runtime: the call that is being made, and the live objects.

use std::ops::Range;

use lanescope_engine::{FrameRef, Inspector, Object, ObjectKind};

use super::values::{FAN_OUT, split};
use super::{Item, Node, Result, Server, Slot, values};

const FOLDERS: [(&str, &[ObjectKind]); 4] = [
    ("Programs", &[ObjectKind::Program]),
    ("Kernels", &[ObjectKind::Kernel]),
    ("Buffers", &[ObjectKind::Buffer, ObjectKind::Memory]),
    ("Queues", &[ObjectKind::Queue]),
];
const ELEMENTS: [(&str, u64); 8] = [
    ("int", 4),
    ("unsigned int", 4),
    ("float", 4),
    ("double", 8),
    ("long", 8),
    ("short", 2),
    ("half", 2),
    ("unsigned char", 1),
];

pub fn call(inspector: Inspector, at: FrameRef) -> Vec<Item> {
    let Some(call) = inspector.runtime_call(at.focus) else { return Vec::new() };
    let arguments = call.arguments.iter().map(|argument| Item::text(argument.name, &argument.text, None));
    let outcome = call.failure.as_ref().map(|failure| Item::text("(error)", failure, None));
    [Item::text("(function)", call.name(), None)].into_iter().chain(outcome).chain(arguments).collect()
}

pub fn elements(at: FrameRef, object: &Object) -> Vec<Item> {
    let fitting = ELEMENTS.iter().filter(|(_, size)| object.size >= Some(*size));
    let item = |&(name, size): &(&'static str, u64)| {
        let count = object.size.unwrap_or(0) / size;
        Item::text(
            format!("as {name}"),
            format!("{count} elements"),
            Some(Node::Contents(at, object.clone(), name, size)),
        )
    };
    fitting.map(item).collect()
}

impl Server {
    pub(super) fn object_folders(&self, at: FrameRef) -> Vec<Item> {
        if !self.session.is_tracing() {
            return vec![Item::text(
                "(not traced)",
                "<launch with \"traceApi\": true to see the runtime's objects>",
                None,
            )];
        }
        let all = self.session.trace(|trace| trace.objects.all());
        let folder = |(name, kinds): (&str, &[ObjectKind])| {
            let objects: std::rc::Rc<[Object]> =
                all.iter().filter(|object| kinds.contains(&object.kind)).cloned().collect();
            let count = objects.len() as u64;
            Item::text(name, count, (count > 0).then(|| Node::Objects(at, objects, 0..count)))
        };
        FOLDERS.map(folder).into()
    }

    pub(super) fn contents(&mut self, at: FrameRef, object: &Object, element: &str, size: u64) -> Result<Vec<Item>> {
        let value = self.session.read_object(at, object, element, size, &|| self.progress.must_end())?;
        // A buffer is shown through a copy, and writing that would change nothing.
        let slot = Slot { is_copy: object.kind == ObjectKind::Buffer, ..Slot::own(at, value, None) };
        values::children(self.session.inspect()?, &slot, None)
    }
}

pub fn objects(inspector: Inspector, at: FrameRef, objects: &std::rc::Rc<[Object]>, range: Range<u64>) -> Vec<Item> {
    if let Some(parts) = split(range.clone(), FAN_OUT) {
        let page = |part: Range<u64>| {
            Item::text(
                format!("[{}..{}]", part.start, part.end - 1),
                "",
                Some(Node::Objects(at, objects.clone(), part)),
            )
        };
        return parts.map(page).collect();
    }
    let item = |object: &Object| {
        let what = object.name.clone().or(object.size.map(|size| format!("{size} bytes"))).map(|what| what + ", ");
        let text = format!(
            "{}from {} at {}",
            what.unwrap_or_default(),
            object.made_by,
            inspector.caller_place(object.made_at)
        );
        Item::text(format!("{:#x}", object.handle), text, object.size.map(|_| Node::Elements(at, object.clone())))
    };
    objects[range.start as usize..range.end as usize].iter().map(item).collect()
}
