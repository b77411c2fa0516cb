//! Completes the name before the cursor.

use crate::check::{Checker, Kind, added_names, function_names, member_names};
use crate::syntax::is_word_part;
use crate::types::{Class, defined, properties, record_of};
use crate::{Site, parse};

const MAX_COMPLETIONS: usize = 200;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Completion {
    pub label: String,
    pub kind: CompletionKind,
    /// How many characters before the cursor the label replaces.
    pub replaced_length: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CompletionKind {
    Variable,
    Field,
    Function,
    /// A name that the debugger adds.
    Builtin,
}

/// The frame's own names come first.
pub fn complete(site: &Site, text_before_cursor: &str) -> Vec<Completion> {
    let mut before = text_before_cursor.trim_end_matches(is_word_part);
    while let Some(outer) = before.strip_suffix("::") {
        before = outer.trim_end_matches(is_word_part);
    }
    let prefix = &text_before_cursor[before.len()..];
    let candidates = match before.trim_end().strip_suffix('.').or_else(|| before.trim_end().strip_suffix("->")) {
        Some(object) => members(site, last_operand(object), before.trim_end().ends_with('>')).unwrap_or_default(),
        None => names(site, prefix),
    };
    let mut completions: Vec<Completion> = Vec::new();
    for (label, kind) in candidates {
        if completions.len() < MAX_COMPLETIONS
            && label.starts_with(prefix)
            && completions.iter().all(|known| known.label != label)
        {
            completions.push(Completion { label, kind, replaced_length: prefix.chars().count() });
        }
    }
    completions
}

fn names(site: &Site, prefix: &str) -> Vec<(String, CompletionKind)> {
    let own = Checker::new(site).bindings.into_iter().filter(|binding| binding.kind != Kind::CompilerMade);
    let outer =
        site.module().filter(|_| !prefix.is_empty()).map(|module| module.names_with_prefix(prefix, MAX_COMPLETIONS));
    own.map(|binding| (binding.name.to_string(), CompletionKind::Variable))
        .chain(added_names(site.on_gpu).map(|name| (name.into(), CompletionKind::Builtin)))
        .chain(function_names(site.on_gpu).map(|name| (name.into(), CompletionKind::Function)))
        .chain(outer.into_iter().flatten().map(|name| (name, CompletionKind::Variable)))
        .collect()
}

fn members(site: &Site, object: &str, arrow: bool) -> Option<Vec<(String, CompletionKind)>> {
    let ty = parse(object).and_then(|expression| expression.check(site)).ok()?.root.ty.clone();
    let ty = match Class::of(&ty) {
        Class::Pointer(pointer) if arrow || record_of(&ty).is_none() => defined(&pointer.target, site.modules),
        _ => ty,
    };
    let methods: Vec<&str> = match Class::of(&ty) {
        Class::Container(_) | Class::Array { .. } if record_of(&ty).is_some() => {
            vec!["size", "empty", "front", "back", "data"]
        }
        Class::Collection(_) => vec!["size", "empty"],
        Class::Slots(slots) if slots.is_optional => vec!["value", "has_value"],
        Class::Pointer(_) => vec!["get"],
        _ => properties(&ty).iter().map(|property| property.method).collect(),
    };
    let fields = member_names(&ty).into_iter().map(|name| (name, CompletionKind::Field));
    Some(fields.chain(methods.into_iter().map(|name| (name.into(), CompletionKind::Function))).collect())
}

/// The chain of names, members, indices and parentheses that `text` ends in.
fn last_operand(text: &str) -> &str {
    let text = text.trim_end();
    let (mut rest, mut depth) = (text, 0);
    while let Some(last) = rest.chars().next_back() {
        let length = match last {
            _ if rest.ends_with("->") || rest.ends_with("::") => 2,
            '(' | '[' if depth == 0 => break,
            '(' | '[' | ')' | ']' => {
                depth += if matches!(last, ')' | ']') { 1 } else { -1 };
                1
            }
            _ if depth > 0 || last == '.' || is_word_part(last) => last.len_utf8(),
            _ => break,
        };
        rest = &rest[..rest.len() - length];
    }
    &text[rest.len()..]
}
