//! What a type can do, whether it is built into the language or made by a library.

mod builtin;
mod collection;
mod fields;
pub mod fortran;
mod gpu_passing;
mod layout;
mod library;
mod passing;
mod properties;
mod slots;
mod window;

use std::sync::Arc;

use lanescope_symbols::{FloatKind, Module, Record, Shaped, Type, TypeKind};
use lanescope_target::Space;

pub use builtin::{builtin_type, scalar_type};
pub use collection::{Collection, Keys, Links};
pub use fields::{Field, Step, base_offset, classes_of, ends_in_name, fields, is_polymorphic};
pub use gpu_passing::gpu_passing;
pub use layout::alignment;
pub use library::record;
pub use passing::{is_non_trivial, passing};
pub use properties::{Property, Source, properties, sycl_index};
pub use slots::Slots;
pub use window::{Layout, Window, within};

use crate::scalar::Scalar;

/// A longer vector is treated as an array.
const MAX_COMPONENTS: u64 = 64;

#[derive(Clone, Debug)]
pub enum Class {
    /// Void, and what can only be shown as bytes.
    Opaque,
    Function,
    Number(Scalar),
    /// With the type of each part.
    Complex(Type),
    Pointer(Pointer),
    Array {
        element: Type,
        count: Option<u64>,
    },
    Shaped(Shaped),
    Vector(Vector),
    /// Its elements are elsewhere, and its bytes say where.
    Container(Layout),
    Collection(Box<Collection>),
    Slots(Slots),
    /// One of SYCL's descriptions of a work-item, which has only [`properties`].
    Item,
    Record,
}

#[derive(Clone, Debug)]
pub struct Pointer {
    pub target: Type,
    pub space: Space,
    /// Where a smart pointer keeps the address.
    pub offset: u64,
    pub scalar: Scalar,
    /// For an iterator whose elements do not lie in a row: how far past the address its element is.
    pub in_node: Option<u64>,
}

#[derive(Clone, Debug)]
pub struct Vector {
    pub element: Type,
    pub scalar: Scalar,
    pub count: usize,
    /// Whether the components have names. Those of a `sycl::id` have none, and its first is not x.
    pub swizzles: bool,
}

impl Class {
    /// A reference counts as a pointer.
    pub fn of(ty: &Type) -> Self {
        match ty.strip().kind() {
            TypeKind::Function { .. } => Self::Function,
            TypeKind::Complex(kind) => Self::Complex(Type::float(*kind)),
            TypeKind::Array { element, count } => Self::Array { element: element.clone(), count: *count },
            TypeKind::Shaped(shaped) => Self::Shaped(shaped.clone()),
            TypeKind::Vector { element, count } => Self::vector(element, *count, true),
            TypeKind::Record(_) => ty.strip().memo(|| library::recognise(ty.strip()).unwrap_or(Self::Record)),
            TypeKind::Pointer { .. } | TypeKind::Reference { .. } => Self::pointer(ty, 0).unwrap_or(Self::Opaque),
            _ => scalar_of(ty).map_or(Self::Opaque, Self::Number),
        }
    }

    fn pointer(ty: &Type, offset: u64) -> Option<Self> {
        let (TypeKind::Pointer { target, space } | TypeKind::Reference { target, space, .. }) = ty.strip().kind()
        else {
            return None;
        };
        let (target, scalar) = (target.clone(), integer(ty, false)?);
        Some(Self::Pointer(Pointer { target, space: *space, offset, scalar, in_node: None }))
    }

    fn vector(element: &Type, count: u64, swizzles: bool) -> Self {
        match scalar_of(element) {
            Some(scalar) if (1..=MAX_COMPONENTS).contains(&count) && scalar != Scalar::Extended => {
                Self::Vector(Vector { element: element.clone(), scalar, count: count as usize, swizzles })
            }
            _ => Self::Array { element: element.clone(), count: Some(count) },
        }
    }
}

fn scalar_of(ty: &Type) -> Option<Scalar> {
    let scalar = match ty.strip().kind() {
        TypeKind::Bool if ty.size() == Some(1) => Scalar::Bool,
        TypeKind::Bool => integer(ty, false)?,
        TypeKind::Integer { signed } | TypeKind::Char { signed } => integer(ty, *signed)?,
        TypeKind::Enum(enumeration) => integer(ty, enumeration.signed)?,
        TypeKind::Float(FloatKind::Half) => Scalar::Half,
        TypeKind::Float(FloatKind::BFloat16) => Scalar::BFloat,
        TypeKind::Float(FloatKind::Single) => Scalar::Float,
        TypeKind::Float(FloatKind::Double) => Scalar::Double,
        TypeKind::Float(FloatKind::LongDouble) if ty.size() == Some(16) => return Some(Scalar::Extended),
        TypeKind::Record(_) => library::small_float(ty.strip())?,
        _ => return None,
    };
    (ty.size() == Some(scalar.size() as u64)).then_some(scalar)
}

fn integer(ty: &Type, signed: bool) -> Option<Scalar> {
    ty.size().filter(|size| (1..=16).contains(size)).map(|size| Scalar::Integer { size: size as u8, signed })
}

pub fn record_of(ty: &Type) -> Option<&Record> {
    match ty.strip().kind() {
        TypeKind::Record(record) => Some(record),
        _ => None,
    }
}

pub fn is_reference(ty: &Type) -> bool {
    matches!(ty.strip().kind(), TypeKind::Reference { .. })
}

/// Whether a row of these is a string. `uint8_t` and `uchar` are numbers.
pub fn is_text(ty: &Type) -> bool {
    matches!(ty.strip().name(), "char" | "char8_t") && ty.size() == Some(1) || is_character(ty)
}

/// What a literal of these wide characters starts with.
pub fn wide_prefix(ty: &Type) -> Option<char> {
    match (ty.strip().name(), ty.size()?) {
        ("wchar_t", 2 | 4) => Some('L'),
        ("char16_t", 2) => Some('u'),
        ("char32_t", 4) => Some('U'),
        _ => None,
    }
}

/// Fortran's, whose strings are padded with blanks and have no final zero.
pub fn is_character(ty: &Type) -> bool {
    ty.strip().name().starts_with("character")
        && matches!(ty.strip().kind(), TypeKind::Char { .. } | TypeKind::Integer { .. })
        && ty.size() == Some(1)
}

pub fn same_type(a: &Type, b: &Type) -> bool {
    let plain = |ty: &Type| ty.strip().name().replace("const ", "");
    a.size() == b.size() && plain(a) == plain(b)
}

/// The type's definition from any module, if its own module only declares it.
pub fn defined(ty: &Type, modules: &[Arc<Module>]) -> Type {
    let is_declaration = |ty: &Type| record_of(ty).is_some_and(|record| record.incomplete);
    if !is_declaration(ty) {
        return ty.clone();
    }
    let name = ty.strip().name();
    let elsewhere = || modules.iter().find_map(|module| module.find_type(name, None).filter(|ty| !is_declaration(ty)));
    match library::standard_string(name).or_else(elsewhere) {
        Some(definition) => Type::new(ty.name(), None, TypeKind::Typedef(definition)),
        None => ty.clone(),
    }
}
