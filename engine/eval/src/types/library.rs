//! Recognises the classes of libstdc++, libc++, SYCL, CUDA and HIP that stand for plain values.
//!
//! A class is known by its name, and its layout is taken from the debug info. One whose members are not the expected
//! ones stays a record.

use lanescope_symbols::{Member, Record, Type, TypeKind};
use lanescope_target::Space;

use super::window::{Extent, Layout, MAX_RANK, ROW_MARK};
use super::{Class, Field, builtin_type, collection, fields, record_of, scalar_of, scalar_type, slots};
use crate::scalar::Scalar;

/// How many members a search by name may look into.
const MAX_SEARCH: usize = 64;

pub fn recognise(ty: &Type) -> Option<Class> {
    let name = template_name(ty);
    match name.as_str() {
        "sycl::vec" => components(ty, "m_Data", true),
        "HIP_vector_type" => components(ty, "data", true).or_else(|| named_components(ty)),
        "sycl::marray" => components(ty, "MData", false),
        "sycl::id" | "sycl::range" => components(ty, "common_array", false),
        "__half2" | "__half2_raw" => pair(ty, Scalar::Half),
        "__nv_bfloat162" | "__nv_bfloat162_raw" | "__hip_bfloat162" => pair(ty, Scalar::BFloat),
        "sycl::item" | "sycl::nd_item" | "sycl::group" | "sycl::sub_group" => Some(Class::Item),
        "sycl::accessor" | "sycl::local_accessor" | "sycl::host_accessor" => accessor(ty).or_else(|| host_accessor(ty)),
        "sycl::multi_ptr" => pointer(ty, |field| &*field.name == "m_Pointer"),
        "sycl::span" => counted(ty, "__data", "__size"),
        _ if name.starts_with("std::") || name.starts_with("__gnu_cxx::") => gnu_class(&name, ty)
            .or_else(|| llvm_class(&name, ty))
            .or_else(|| name.ends_with("_iterator").then(|| collection::iterator(&name, ty))?)
            .or_else(|| slots::recognise(&name, ty).map(Class::Slots))
            .or_else(|| collection::recognise(&name, ty).map(|found| Class::Collection(found.into()))),
        _ if name == "dim3" || builtin_type(&name).is_some() => {
            named_components(ty).or_else(|| small_float(ty).map(Class::Number))
        }
        _ => small_float(ty).map(Class::Number).or_else(|| row(ty)),
    }
}

fn gnu_class(name: &str, ty: &Type) -> Option<Class> {
    match name {
        "std::shared_ptr" => pointer(ty, |field| &*field.name == "_M_ptr"),
        "std::unique_ptr" => pointer(ty, |field| field.owner.name().starts_with("std::_Head_base<0")),
        "std::reference_wrapper" => pointer(ty, |field| ["_M_data", "__f_"].contains(&&*field.name)),
        "__gnu_cxx::__normal_iterator" => pointer(ty, |field| &*field.name == "_M_current"),
        "std::atomic" => atomic(&first(ty, "_M_i").or_else(|| first(ty, "_M_p"))?),
        "std::complex" => Some(Class::of(&first(ty, "_M_value")?)).filter(|class| matches!(class, Class::Complex(_))),
        "std::array" => array(ty, "_M_elems"),
        "std::vector" => {
            let (end, capacity) = (member(ty, "_M_finish")?.0, member(ty, "_M_end_of_storage")?.0);
            container(ty, "_M_start", Extent::Until { end, capacity })
        }
        "std::basic_string" => {
            // Clang may only declare the member that holds the pointer.
            let text = record_of(ty)?.template_arguments.first().map(|character| character.ty.pointer(Space::Generic));
            let (length, _) = member(ty, "_M_string_length")?;
            let Class::Pointer(data) = Class::pointer(&first(ty, "_M_p").or(text)?, 0)? else { return None };
            Some(Class::Container(Layout { data, header: None, extent: Extent::Counted(length) }))
        }
        "std::basic_string_view" => counted(ty, "_M_str", "_M_len"),
        "std::initializer_list" => counted(ty, "_M_array", "_M_len"),
        "std::span" => counted(ty, "_M_ptr", "_M_extent_value")
            .or_else(|| container(ty, "_M_ptr", Extent::Fixed(last_number(ty)?))),
        "std::stack" | "std::queue" | "std::priority_queue" => {
            let inner = first(ty, "c")?;
            let name = template_name(&inner);
            ["std::deque", "std::vector", "std::list"].contains(&&*name).then(|| Class::of(&inner))
        }
        _ => None,
    }
}

/// Some members gained a final underscore, or left their compressed pair, in later releases.
fn llvm_class(name: &str, ty: &Type) -> Option<Class> {
    let view = || counted(ty, "__data", "__size").or_else(|| counted(ty, "__data_", "__size_"));
    match name {
        "std::shared_ptr" | "std::unique_ptr" => match first(ty, "__ptr_")? {
            pair if record_of(&pair).is_some() => pointer(&pair, |field| field.offset() == Some(0)),
            plain => Class::pointer(&plain, 0),
        },
        "std::__wrap_iter" => pointer(ty, |field| field.name.starts_with("__i")),
        "std::atomic" => atomic(&first(ty, "__a_value")?),
        "std::complex" => first(ty, "__re_").map(Class::Complex),
        "std::array" => array(ty, "__elems_"),
        "std::vector" => {
            let (end, capacity) = (member(ty, "__end_")?.0, any_member(ty, &["__end_cap_", "__cap_"])?.0);
            container(ty, "__begin_", Extent::Until { end, capacity })
        }
        "std::basic_string" => {
            // The library's alternate layout has the pointer first.
            let (offset, data) = member(&first(ty, "__l")?, "__data_").filter(|(offset, _)| *offset == 16)?;
            let Class::Pointer(data) = Class::pointer(&data, offset)? else { return None };
            Some(Class::Container(Layout { data, header: None, extent: Extent::LlvmString }))
        }
        "std::basic_string_view" => view(),
        "std::initializer_list" => counted(ty, "__begin_", "__size_"),
        "std::span" => view().or_else(|| {
            let count = Extent::Fixed(last_number(ty)?);
            container(ty, "__data", count).or_else(|| container(ty, "__data_", count))
        }),
        _ => None,
    }
}

fn array(ty: &Type, storage: &str) -> Option<Class> {
    if last_number(ty) == Some(0) {
        return Some(Class::Array { element: record_of(ty)?.template_arguments.first()?.ty.clone(), count: Some(0) });
    }
    Some(Class::of(&first(ty, storage)?)).filter(|class| matches!(class, Class::Array { .. }))
}

fn atomic(held: &Type) -> Option<Class> {
    scalar_of(held).map(Class::Number).or_else(|| Class::pointer(held, 0))
}

pub fn small_float(ty: &Type) -> Option<Scalar> {
    ty.size().filter(|size| *size == 2)?;
    match template_name(ty).as_str() {
        "sycl::detail::half_impl::half" | "sycl::half" | "__half" | "__half_raw" => Some(Scalar::Half),
        "sycl::ext::oneapi::bfloat16" | "__nv_bfloat16" | "__nv_bfloat16_raw" | "__hip_bfloat16" | "hip_bfloat16" => {
            Some(Scalar::BFloat)
        }
        _ => None,
    }
}

/// Clang leaves `std::string` to the library's debug info, which is seldom installed. Its layout is part of the ABI.
pub fn standard_string(name: &str) -> Option<Type> {
    let spelling = name.split_once('<')?.1.split(',').next()?;
    let (_, size) =
        [("char", 1), ("char16_t", 2), ("wchar_t", 4), ("char32_t", 4)].into_iter().find(|row| row.0 == spelling)?;
    let text = Type::new(spelling, Some(size), TypeKind::Char { signed: !spelling.contains(['6', '3']) })
        .pointer(Space::Generic);
    match &*name.replace(' ', "").replace(spelling, "char") {
        "std::__cxx11::basic_string<char,std::char_traits<char>,std::allocator<char>>" => {
            Some(record(name, 32, [("_M_p", text, 0), ("_M_string_length", Type::integer(8, false), 8)]))
        }
        "std::__1::basic_string<char,std::__1::char_traits<char>,std::__1::allocator<char>>" => {
            Some(record(name, 24, [("__l", record("__long", 24, [("__data_", text, 16)]), 0)]))
        }
        _ => None,
    }
}

pub fn record<'n>(name: &str, size: u64, members: impl IntoIterator<Item = (&'n str, Type, u64)>) -> Type {
    let member = |(name, ty, offset): (&str, _, _)| Member { name: name.into(), ty, offset, bits: None };
    let members = members.into_iter().map(member).collect();
    Type::new(name, Some(size), TypeKind::Record(Record { members, ..Record::default() }))
}

/// The name without template arguments and versioning namespaces.
pub fn template_name(ty: &Type) -> String {
    let mut depth = 0;
    let outside = |c: &char| {
        depth += i32::from(*c == '<') - i32::from(*c == '>');
        depth == 0 && *c != '>'
    };
    let name: String = ty.strip().name().chars().filter(outside).collect();
    name.split("::").filter(|part| !["_V1", "__cxx11", "__1", "cl"].contains(part)).collect::<Vec<_>>().join("::")
}

/// The last template argument, if it is a number.
pub fn last_number(ty: &Type) -> Option<u64> {
    let argument = ty.strip().name().strip_suffix('>')?.rsplit(['<', ',']).next()?;
    argument.trim().trim_end_matches(['u', 'U', 'l', 'L']).parse().ok()
}

/// The offset and type of the shallowest member that is wanted, also inside other members.
fn search(ty: &Type, wanted: impl Fn(&Field) -> bool) -> Option<(u64, Type)> {
    let mut records = vec![(0_u64, ty.clone())];
    for next in 0..MAX_SEARCH {
        let (start, record) = records.get(next)?.clone();
        for field in fields(&record) {
            let found = (start.checked_add(field.offset()?)?, field.ty.clone());
            if wanted(&field) {
                return Some(found);
            }
            records.extend(record_of(&field.ty).is_some().then_some(found));
        }
    }
    None
}

pub fn member(ty: &Type, name: &str) -> Option<(u64, Type)> {
    any_member(ty, &[name])
}

pub fn any_member(ty: &Type, names: &[&str]) -> Option<(u64, Type)> {
    search(ty, |field| names.contains(&&*field.name))
}

/// The type of a member that the record starts with.
fn first(ty: &Type, name: &str) -> Option<Type> {
    member(ty, name).filter(|(offset, _)| *offset == 0).map(|(_, ty)| ty)
}

fn pointer(ty: &Type, wanted: impl Fn(&Field) -> bool) -> Option<Class> {
    let (offset, pointer) = search(ty, wanted)?;
    Class::pointer(&pointer, offset)
}

fn components(ty: &Type, storage: &str, swizzles: bool) -> Option<Class> {
    let storage = first(ty, "_M_elems").or_else(|| first(ty, storage))?;
    let (element, room) = match storage.strip().kind() {
        TypeKind::Array { element, count } => (element, (*count)?),
        TypeKind::Vector { element, count } => (element, *count),
        _ => (&storage, 1),
    };
    // A vector of three has room for four.
    Some(Class::vector(element, last_number(ty).filter(|count| *count <= room)?, swizzles))
}

fn pair(ty: &Type, scalar: Scalar) -> Option<Class> {
    (ty.size() == Some(4)).then(|| Class::vector(&scalar_type(scalar), 2, true))
}

/// CUDA's vectors are structs of x, y, z and w.
fn named_components(ty: &Type) -> Option<Class> {
    let fields = fields(ty);
    let element = &fields.first()?.ty;
    let size = scalar_of(element)?.size() as u64;
    let in_place = |(index, (field, name)): (usize, (&Field, &str))| {
        *field.name == *name && field.offset() == Some(index as u64 * size) && field.ty.name() == element.name()
    };
    let is_vector = fields.len() <= 4 && fields.iter().zip(["x", "y", "z", "w"]).enumerate().all(in_place);
    is_vector.then(|| Class::vector(element, fields.len() as u64, true))
}

fn container(ty: &Type, data: &str, extent: Extent) -> Option<Class> {
    let Class::Pointer(data) = pointer(ty, |field| *field.name == *data)? else { return None };
    Some(Class::Container(Layout { data, header: None, extent }))
}

fn counted(ty: &Type, data: &str, count: &str) -> Option<Class> {
    container(ty, data, Extent::Counted(member(ty, count)?.0))
}

/// On a device, `MData` already points at the accessor's offset in its buffer.
fn accessor(ty: &Type) -> Option<Class> {
    // The device fills in only one of a local accessor's ranges.
    let range = if member(ty, "impl")?.1.name().contains("LocalAccessor") { "MemRange" } else { "AccessRange" };
    let (shape, range_type) = member(ty, range)?;
    let rank = last_number(&range_type).filter(|rank| (1..=MAX_RANK as u64).contains(rank))? as usize;
    container(ty, "MData", Extent::Ranges { rank, shape, pitch: member(ty, "MemRange")?.0, origin: None })
}

/// Its ranges and data are in a block that the runtime owns, whose type the program's debug info may only declare.
fn host_accessor(ty: &Type) -> Option<Class> {
    const HOST_BUFFER: i128 = 2018;
    let arguments = &record_of(ty)?.template_arguments;
    let on_host = template_name(ty) == "sycl::host_accessor" || arguments.get(3)?.value == Some(HOST_BUFFER);
    let rank = arguments.get(1)?.value.filter(|_| on_host)?.clamp(1, MAX_RANK as i128) as usize;
    let Class::Pointer(data) = Class::pointer(&arguments[0].ty.pointer(Space::Generic), 72)? else { return None };
    let extent = Extent::Ranges { rank, origin: Some(0), shape: 24, pitch: 48 };
    Some(Class::Container(Layout { data, header: Some(member(ty, "MAccData")?.0), extent }))
}

/// What [`Layout::window_type`] makes.
fn row(ty: &Type) -> Option<Class> {
    let [data, shape, pitch] = record_of(ty)?.members.as_slice() else { return None };
    let rank = shape.ty.size().filter(|_| &*data.name == ROW_MARK)? as usize / 8;
    let extent =
        Extent::Ranges { rank: rank.clamp(1, MAX_RANK), shape: shape.offset, pitch: pitch.offset, origin: None };
    container(ty, ROW_MARK, extent)
}
