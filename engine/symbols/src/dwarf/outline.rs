//! What a unit names, and in which scopes. One pass over the unit finds it all.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use gimli::{DwTag, constants as dw};
use lanescope_target::patience::checkpoint;

use super::Dwarf;
use super::context::IMPORTS;
use super::entry::{Entry, Key, text};
use crate::debug_info::{Declaration, Import, Instance, NameKind};
use crate::names;

/// Deeper nesting is damage.
const MAX_SCOPES: usize = 64;

#[derive(Default)]
pub(super) struct Outline {
    /// In the order of their entries.
    nodes: Vec<Node>,
    /// Functions and inlined calls that have code, with the entries that they take their names from.
    code: Vec<(Key, Key)>,
    /// The identifier of each of `code`.
    code_names: OnceLock<Vec<Arc<str>>>,
    /// The imports and inline namespaces outside functions and classes.
    importers: Vec<Key>,
    imports: OnceLock<Vec<Import>>,
}

struct Node {
    key: Key,
    /// Past its last descendant.
    end: Key,
    parent: Option<usize>,
    tag: DwTag,
    name: Box<str>,
    is_declaration: bool,
    /// An enumeration whose enumerators need its name.
    is_scoped: bool,
    /// It takes its name and scope from another entry.
    has_origin: bool,
}

pub(super) fn is_record(tag: DwTag) -> bool {
    matches!(tag, dw::DW_TAG_structure_type | dw::DW_TAG_class_type | dw::DW_TAG_union_type)
}

fn is_namespace(tag: DwTag) -> bool {
    matches!(tag, dw::DW_TAG_namespace | dw::DW_TAG_module)
}

fn kind_of(tag: DwTag) -> Option<NameKind> {
    match tag {
        dw::DW_TAG_variable | dw::DW_TAG_constant => Some(NameKind::Variable),
        dw::DW_TAG_enumerator => Some(NameKind::Enumerator),
        dw::DW_TAG_enumeration_type | dw::DW_TAG_typedef | dw::DW_TAG_base_type => Some(NameKind::Type),
        _ => is_record(tag).then_some(NameKind::Type),
    }
}

impl Outline {
    fn read(&mut self, dwarf: &Dwarf, index: usize) -> gimli::Result<()> {
        let Some(unit) = dwarf.unit(index) else { return Ok(()) };
        let mut entries = unit.entries_raw(None)?;
        let mut open: Vec<(isize, usize)> = Vec::new();
        let mut count = 0_usize;
        while !entries.is_empty() {
            if count.is_multiple_of(super::ITEMS_BETWEEN_CHECKPOINTS) {
                checkpoint();
            }
            count += 1;
            let (key, depth) = (Key::new(index, entries.next_offset()), entries.next_depth());
            while let Some((_, node)) = open.pop_if(|(own, _)| *own >= depth) {
                self.nodes[node].end = key;
            }
            let Some(abbreviation) = entries.read_abbreviation()? else { continue };
            let (tag, parent) = (abbreviation.tag(), open.last().map(|&(_, node)| node));
            let has = |name| abbreviation.attributes().iter().any(|attribute| attribute.name() == name);
            let has_code = || has(dw::DW_AT_low_pc) || has(dw::DW_AT_ranges);
            let is_importer = IMPORTS.contains(&tag) || tag == dw::DW_TAG_namespace && has(dw::DW_AT_export_symbols);
            if is_importer && (depth == 1 || self.is_in(parent, is_namespace)) {
                self.importers.push(key);
            }
            let is_wanted = match tag {
                dw::DW_TAG_subprogram => has_code() || !has(dw::DW_AT_declaration) || !self.is_in(parent, is_record),
                dw::DW_TAG_inlined_subroutine => has_code(),
                dw::DW_TAG_variable | dw::DW_TAG_constant => !self.is_in(parent, |tag| tag == dw::DW_TAG_subprogram),
                _ => is_namespace(tag) || kind_of(tag).is_some(),
            };
            if !is_wanted {
                entries.skip_attributes(abbreviation.attributes())?;
                continue;
            }
            let (mut name, mut origin) = (None, None);
            for specification in abbreviation.attributes() {
                match specification.name() {
                    dw::DW_AT_name if tag != dw::DW_TAG_subprogram => {
                        name = text(unit, entries.read_attribute(*specification)?.raw_value())
                    }
                    dw::DW_AT_specification | dw::DW_AT_abstract_origin => {
                        origin = dwarf.resolve(index, &entries.read_attribute(*specification)?.raw_value());
                    }
                    _ => entries.skip_attributes(std::slice::from_ref(specification))?,
                }
            }
            if matches!(tag, dw::DW_TAG_subprogram | dw::DW_TAG_inlined_subroutine) && has_code() {
                self.code.push((key, origin.unwrap_or(key)));
            }
            if tag == dw::DW_TAG_inlined_subroutine {
                continue;
            }
            if abbreviation.has_children() {
                open.push((depth, self.nodes.len()));
            }
            let inherited =
                || origin.filter(|_| tag != dw::DW_TAG_subprogram).and_then(|origin| dwarf.entry(origin)?.name());
            self.nodes.push(Node {
                key,
                end: if abbreviation.has_children() { Key(u64::MAX) } else { key },
                parent,
                tag,
                name: name.or_else(inherited).unwrap_or_default().into(),
                is_declaration: has(dw::DW_AT_declaration),
                is_scoped: has(dw::DW_AT_enum_class),
                has_origin: origin.is_some(),
            });
        }
        Ok(())
    }

    fn is_in(&self, parent: Option<usize>, test: impl Fn(DwTag) -> bool) -> bool {
        parent.is_some_and(|parent| test(self.nodes[parent].tag))
    }

    fn outwards(&self, from: Option<usize>) -> impl Iterator<Item = &Node> {
        std::iter::successors(from.map(|index| &self.nodes[index]), |node| Some(&self.nodes[node.parent?]))
    }

    /// The innermost namespace, type or function around an entry.
    fn around(&self, key: Key) -> Option<&Node> {
        self.outwards(self.nodes.partition_point(|node| node.key < key).checked_sub(1)).find(|node| key < node.end)
    }
}

impl Dwarf {
    fn outline(&self, index: usize) -> &Outline {
        self.units[index].outline.get_or_init(|| {
            let mut outline = Outline::default();
            self.check(outline.read(self, index));
            outline
        })
    }

    /// The scopes around an entry, each followed by `::`.
    pub(super) fn qualifier(&self, entry: &Entry<'_>) -> String {
        self.scopes_until(entry, |_| false)
    }

    pub(super) fn scopes_until(&self, entry: &Entry<'_>, is_too_far: impl Fn(&Entry<'_>) -> bool) -> String {
        let around = |entry: &Entry<'_>| self.enclosing(entry);
        if !self.has_scopes(entry.key.unit()) {
            return String::new();
        }
        let scopes: Vec<_> = std::iter::successors(around(entry), around)
            .take(MAX_SCOPES)
            .take_while(|scope| !is_too_far(scope))
            .collect();
        scopes.iter().rev().map(|scope| scope_name(scope) + "::").collect()
    }

    /// The namespace, type or function in which an entry is declared.
    pub(super) fn enclosing(&self, entry: &Entry<'_>) -> Option<Entry<'_>> {
        let declaration = entry.origins().last()?.key;
        self.entry(self.outline(declaration.unit()).around(declaration)?.key)
    }

    pub(super) fn outer_imports(&self, unit: usize) -> &[Import] {
        let outline = self.outline(unit);
        outline.imports.get_or_init(|| {
            let entries = outline.importers.iter().filter_map(|key| self.entry(*key));
            let scoped = entries.map(|entry| (self.qualifier(&entry), entry));
            // The standard library takes in hundreds of the C library's names, which are found without that.
            let wanted = scoped.filter(|(scope, entry)| {
                entry.tag() != dw::DW_TAG_imported_declaration
                    || !scope.starts_with("std::") && !scope.starts_with("__")
            });
            wanted.flat_map(|(scope, entry)| entry.imports(Some(scope))).collect()
        })
    }

    pub(super) fn has_scopes(&self, unit: usize) -> bool {
        self.language(unit) != crate::Language::C
    }

    pub(super) fn instances_in(&self, index: usize, identifier: &str) -> Vec<Instance> {
        let outline = self.outline(index);
        let identifiers = outline.code_names.get_or_init(|| {
            let mut known: HashMap<Key, Arc<str>> = HashMap::new();
            let read =
                |origin| names::stem(&self.entry(origin).and_then(|entry| entry.name()).unwrap_or_default()).into();
            outline
                .code
                .iter()
                .map(|&(_, origin)| known.entry(origin).or_insert_with(|| read(origin)).clone())
                .collect()
        });
        let named = outline.code.iter().zip(identifiers).filter(|(_, name)| ***name == *identifier);
        let instances = named.filter_map(|(&(key, _), _)| {
            let entry = self.entry(key)?;
            Some(Instance {
                entry: entry.first_instruction(&entry.ranges())?,
                name: entry.function_name(),
                linkage_name: entry.linkage_name(),
                is_inlined: entry.tag() == dw::DW_TAG_inlined_subroutine,
            })
        });
        instances.collect()
    }

    pub(super) fn declarations_in(&self, index: usize, kind: NameKind, identifier: &str) -> Vec<Declaration> {
        let outline = self.outline(index);
        let is_named = |node: &&Node| node.name.starts_with(identifier) && names::stem(&node.name) == identifier;
        let mut found = Vec::new();
        for node in outline.nodes.iter().filter(is_named).filter(|node| kind_of(node.tag) == Some(kind)) {
            let Some(entry) = self.entry(node.key) else { continue };
            let is_in_module = outline.is_in(node.parent, |tag| tag == dw::DW_TAG_module);
            let mut add = |scope: String, key: Key| {
                found.push(Declaration { name: scope + &node.name, key: key.0, is_in_module })
            };
            match (kind, outline.outwards(node.parent).next()) {
                (NameKind::Enumerator, Some(ty)) => {
                    add(self.qualifier(&entry), ty.key);
                    self.entry(ty.key).filter(|_| !ty.is_scoped).inspect(|beside| add(self.qualifier(beside), ty.key));
                }
                (NameKind::Variable, _) if !node.is_declaration || entry.has(dw::DW_AT_const_value) => {
                    add(self.qualifier(&entry), node.key);
                }
                (NameKind::Type, _) if !node.is_declaration => add(self.qualifier(&entry), node.key),
                _ => {}
            }
        }
        found
    }

    pub(super) fn names_in(&self, index: usize, prefix: &str) -> Vec<String> {
        let outline = self.outline(index);
        let last = prefix.rsplit("::").next().unwrap_or(prefix);
        let is_open = |node: &Node| is_namespace(node.tag) || node.tag == dw::DW_TAG_enumeration_type;
        let candidates = outline.nodes.iter().filter(|node| !node.has_origin || node.tag != dw::DW_TAG_subprogram);
        let names = candidates.filter(|node| outline.outwards(node.parent).all(is_open)).filter_map(|node| {
            let own =
                if node.tag == dw::DW_TAG_subprogram { self.entry(node.key)?.name()? } else { node.name.to_string() };
            let own = Some(names::stem(&own)).filter(|own| !own.is_empty() && own.starts_with(last))?;
            let scopes =
                outline.outwards(node.parent).filter(|scope| scope.tag == dw::DW_TAG_namespace || scope.is_scoped);
            let name = scopes.fold(own.to_owned(), |name, scope| format!("{}::{name}", scope.name));
            Some(names::spoken(&name).join("::")).filter(|name| name.starts_with(prefix))
        });
        names.collect()
    }
}

/// The name of a namespace, type or function, as one component.
pub(super) fn scope_name(entry: &Entry<'_>) -> String {
    let name = entry.name().or_else(|| entry.follow(dw::DW_AT_signature)?.name());
    match entry.tag() {
        _ if entry.is_closure(name.as_deref()) => names::CLOSURE,
        _ if let Some(name) = name => return name,
        dw::DW_TAG_namespace => names::ANONYMOUS_NAMESPACE,
        dw::DW_TAG_union_type => "(anonymous union)",
        dw::DW_TAG_enumeration_type => "(anonymous enum)",
        dw::DW_TAG_subprogram => "(anonymous function)",
        _ => "(anonymous struct)",
    }
    .to_owned()
}
