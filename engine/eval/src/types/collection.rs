//! The containers of libstdc++ and libc++ whose elements do not lie in one row.
//!
//! The container's own members are found in the debug info. Its nodes' types are often missing there, so their layouts,
//! which belong to each library's ABI, are stated here.

use lanescope_symbols::Type;

use super::layout::alignment;
use super::library::{any_member, member, record};
use super::{Class, Pointer, builtin_type, record_of};

#[derive(Clone, Debug)]
pub struct Collection {
    /// A map's is a pair of `first` and `second`.
    pub element: Type,
    pub keys: Keys,
    pub links: Links,
}

#[derive(Clone, Debug)]
pub enum Keys {
    None,
    /// The elements are the keys.
    Set,
    /// A key starts its element.
    Map {
        key: Type,
        value: Type,
        value_offset: u64,
    },
}

/// `first`, `root`, `count`, `start` and the like are offsets in the container. The others are offsets in a node.
#[derive(Clone, Copy, Debug)]
pub enum Links {
    /// With no count, it ends at a null pointer.
    Chain {
        first: u64,
        count: Option<u64>,
        next: u64,
        value: u64,
    },
    Tree {
        root: u64,
        count: u64,
        left: u64,
        right: u64,
        value: u64,
    },
    /// Two iterators, each of four pointers: the element, its block's start and end, and the block's entry in the table.
    GnuDeque {
        start: u64,
        finish: u64,
    },
    LlvmDeque {
        table: u64,
        start: u64,
        count: u64,
    },
    /// Two iterators, each a pointer to a word and the number of a bit.
    GnuBits {
        start: u64,
        finish: u64,
    },
    LlvmBits {
        data: u64,
        count: u64,
    },
}

pub fn recognise(name: &str, ty: &Type) -> Option<Collection> {
    let name = name.strip_prefix("std::")?;
    let argument = |index: usize| Some(record_of(ty)?.template_arguments.get(index)?.ty.clone());
    let (element, keys) = match name.trim_start_matches("unordered_").trim_start_matches("multi") {
        "map" => pair(argument(0)?, argument(1)?)?,
        "set" => (argument(0)?, Keys::Set),
        "list" | "forward_list" | "deque" => (argument(0)?, Keys::None),
        "vector" => (Type::bool(), Keys::None),
        _ => return None,
    };
    element.size().filter(|size| *size > 0)?;
    let links = gnu_links(name, ty, &element).or_else(|| llvm_links(name, ty, &element))?;
    Some(Collection { element, keys, links })
}

/// An iterator of these containers, as a pointer to its element.
pub fn iterator(name: &str, ty: &Type) -> Option<Class> {
    // gcc lists no arguments for a list's iterator.
    let spelled = |ty: &Type| builtin_type(ty.strip().name().split_once('<')?.1.strip_suffix('>')?);
    let argument =
        |ty: &Type| record_of(ty)?.template_arguments.first().map(|it| it.ty.clone()).or_else(|| spelled(ty));
    let (offset, link) = any_member(ty, &["_M_cur", "__ptr_", "__node_"]).or_else(|| member(ty, "_M_node"))?;
    let (element, header) = match name.strip_prefix("std::")?.replace("const_", "").as_str() {
        "_Rb_tree_iterator" => (argument(ty)?, 32),
        "_List_iterator" | "__list_iterator" => (argument(ty)?, 16),
        "_Fwd_list_iterator" | "__detail::_Node_iterator" => (argument(ty)?, 8),
        "_Deque_iterator" | "__deque_iterator" => (argument(ty)?, 0),
        "__tree_iterator" => (argument(ty)?, 25),
        "__map_iterator" => (any_member(&argument(&argument(ty)?)?, &["__cc", "__cc_"])?.1, 25),
        "__hash_iterator" => (argument(&pointee(&argument(ty)?)?)?, 16),
        "__hash_map_iterator" => {
            let entry = argument(&pointee(&argument(&argument(ty)?)?)?)?;
            (any_member(&entry, &["__cc", "__cc_"])?.1, 16)
        }
        _ => return None,
    };
    let Class::Pointer(link) = Class::pointer(&link, offset)? else { return None };
    element.size()?;
    let in_node = Some(u64::next_multiple_of(header, alignment(&element)));
    Some(Class::Pointer(Pointer { target: element, in_node, ..link }))
}

fn pointee(ty: &Type) -> Option<Type> {
    if let Class::Pointer(pointer) = Class::of(ty) { Some(pointer.target) } else { None }
}

fn pair(key: Type, value: Type) -> Option<(Type, Keys)> {
    let value_offset = key.size()?.checked_next_multiple_of(alignment(&value))?;
    let size = value_offset.checked_add(value.size()?)?;
    let members = [("first", key.clone(), 0), ("second", value.clone(), value_offset)];
    let size = size.checked_next_multiple_of(alignment(&key).max(alignment(&value)))?;
    Some((record(&format!("std::pair<const {key}, {value}>"), size, members), Keys::Map { key, value, value_offset }))
}

fn gnu_links(name: &str, ty: &Type, element: &Type) -> Option<Links> {
    let at = |name| member(ty, name).map(|(offset, _)| offset);
    let after = |header: u64| header.next_multiple_of(alignment(element));
    Some(match name {
        "vector" => at("_M_offset").and(Some(Links::GnuBits { start: at("_M_start")?, finish: at("_M_finish")? }))?,
        "deque" => Links::GnuDeque { start: at("_M_start")?, finish: at("_M_finish")? },
        "list" => Links::Chain { first: at("_M_next")?, count: Some(at("_M_size")?), next: 0, value: after(16) },
        "forward_list" => Links::Chain { first: at("_M_head")?, count: None, next: 0, value: after(8) },
        _ if name.starts_with("unordered_") => Links::Chain {
            first: at("_M_before_begin")?,
            count: Some(at("_M_element_count")?),
            next: 0,
            value: after(8),
        },
        _ => Links::Tree { root: at("_M_parent")?, count: at("_M_node_count")?, left: 16, right: 24, value: after(32) },
    })
}

/// Newer releases have a plain member where older ones have a compressed pair that starts with it.
fn llvm_links(name: &str, ty: &Type, element: &Type) -> Option<Links> {
    let at = |names: &[&str]| any_member(ty, names).map(|(offset, _)| offset);
    let count = at(&["__size_", "__size_alloc_", "__pair3_", "__p2_"]);
    let after = |header: u64| header.next_multiple_of(alignment(element));
    Some(match name {
        "vector" => Links::LlvmBits { data: at(&["__begin_"])?, count: count? },
        "deque" => Links::LlvmDeque { table: at(&["__begin_"])?, start: at(&["__start_"])?, count: count? },
        "list" => Links::Chain { first: at(&["__next_"])?, count: Some(count?), next: 8, value: after(16) },
        "forward_list" => Links::Chain { first: at(&["__before_begin_"])?, count: None, next: 0, value: after(8) },
        _ if name.starts_with("unordered_") => {
            Links::Chain { first: at(&["__p1_", "__first_node_"])?, count: Some(count?), next: 0, value: after(16) }
        }
        // The value fills the padding after the node's colour.
        _ => {
            Links::Tree { root: at(&["__pair1_", "__end_node_"])?, count: count?, left: 0, right: 8, value: after(25) }
        }
    })
}
