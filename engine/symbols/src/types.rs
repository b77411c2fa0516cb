//! The types of a program's values.
//!
//! A type from debug info is read when it is first looked into, and each mention of another type is a fresh handle. So
//! a recursive type is an endless tree with no cycle of owners, and whoever walks one must bound the depth.

use std::any::Any;
use std::fmt;
use std::sync::{Arc, OnceLock};

use lanescope_target::Space;

use crate::Shaped;
use crate::shaped::Quantity;

/// Deeper chains of typedefs and arrays come only from damaged debug info.
pub(crate) const MAX_CHAIN: usize = 64;
const POINTER_SIZE: u64 = 8;

/// Cheap to clone.
#[derive(Clone)]
pub struct Type(Arc<Node>);

#[derive(Default)]
struct Node {
    definition: OnceLock<Definition>,
    origin: Option<(Arc<dyn TypeSource>, u64)>,
    spelling: OnceLock<Arc<str>>,
    memo: OnceLock<Box<dyn Any + Send + Sync>>,
}

/// Debug info that can define the type that it knows as `id`.
pub(crate) trait TypeSource: Send + Sync {
    fn define(self: Arc<Self>, id: u64) -> Definition;
}

#[derive(Clone)]
pub(crate) struct Definition {
    pub kind: TypeKind,
    /// `None` where the name follows from the kind, as a pointer's does.
    pub name: Option<Arc<str>>,
    /// `None` where the size follows from the kind, or is unknown.
    pub size: Option<u64>,
    pub bound: Option<Bound>,
}

/// Where the length of a variable-length array is kept.
#[derive(Clone)]
pub(crate) struct Bound {
    pub quantity: Quantity,
    /// 1 if it is the last index that is kept.
    pub addend: i64,
}

#[derive(Clone, Debug)]
pub enum TypeKind {
    /// Also a type that the debug info does not describe.
    Void,
    Bool,
    Integer {
        signed: bool,
    },
    /// `char`, `signed char`, `unsigned char` and the wide characters.
    Char {
        signed: bool,
    },
    Float(FloatKind),
    Complex(FloatKind),
    Enum(Enum),
    Pointer {
        target: Type,
        space: Space,
    },
    Reference {
        target: Type,
        space: Space,
        rvalue: bool,
    },
    Array {
        element: Type,
        count: Option<u64>,
    },
    /// A vector of three has the size of four.
    Vector {
        element: Type,
        count: u64,
    },
    /// Any array of Fortran's.
    Shaped(Shaped),
    Record(Record),
    Typedef(Type),
    Qualified {
        qualifier: Qualifier,
        inner: Type,
    },
    Function {
        result: Type,
        parameters: Vec<Type>,
        variadic: bool,
    },
    MemberPointer {
        class: Type,
        target: Type,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FloatKind {
    Half,
    BFloat16,
    Single,
    Double,
    /// The x87's 80 bits, padded to 16 bytes.
    LongDouble,
    /// IEEE binary128.
    Quad,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Qualifier {
    Const,
    Volatile,
    Restrict,
    Atomic,
}

#[derive(Clone, Debug)]
pub struct Enum {
    pub signed: bool,
    pub enumerators: Vec<Enumerator>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Enumerator {
    /// Unqualified.
    pub name: Arc<str>,
    pub value: i128,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RecordKind {
    #[default]
    Struct,
    Class,
    Union,
}

#[derive(Clone, Debug, Default)]
pub struct Record {
    pub kind: RecordKind,
    /// Only declared, here and in every other unit of its module.
    pub incomplete: bool,
    /// A lambda's type, whose members are its captures. A captured `this` is named `this`.
    pub is_closure: bool,
    /// Calls pass it by its address, because of what it declares itself. Its bases and members may also be a reason.
    pub by_reference: bool,
    pub virtual_methods: Vec<VirtualMethod>,
    /// In bytes, where the source asks for one on the record or on a member.
    pub alignment: Option<u64>,
    pub bases: Vec<Base>,
    pub members: Vec<Member>,
    pub constants: Vec<StaticConstant>,
    pub template_arguments: Vec<TemplateArgument>,
}

#[derive(Clone, Debug)]
pub struct VirtualMethod {
    pub name: Arc<str>,
    /// A function type, with `this` as its first parameter.
    pub ty: Type,
    /// Its index in the vtable.
    pub slot: u64,
}

#[derive(Clone, Debug)]
pub struct Base {
    pub ty: Type,
    pub offset: BaseOffset,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BaseOffset {
    Fixed(u64),
    /// The offset is the 8 bytes that lie this far below where the object's vtable pointer points.
    Virtual {
        below_vtable: u64,
    },
    Unknown,
}

#[derive(Clone, Debug)]
pub struct Member {
    /// Empty for an anonymous struct or union.
    pub name: Arc<str>,
    pub ty: Type,
    /// In bytes. For a bit field, the byte that holds its lowest bit.
    pub offset: u64,
    pub bits: Option<BitField>,
    /// Made by the compiler, as a vtable pointer is.
    pub artificial: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BitField {
    /// Below 8, from the least significant bit of the member's first byte.
    pub offset: u8,
    pub width: u32,
}

/// A static member whose value the debug info holds.
#[derive(Clone, Debug)]
pub struct StaticConstant {
    pub name: Arc<str>,
    pub ty: Type,
    /// Little-endian, and at least as long as the type.
    pub bytes: Arc<[u8]>,
}

#[derive(Clone, Debug)]
pub struct TemplateArgument {
    pub name: Arc<str>,
    /// The argument itself, or the type of `value`.
    pub ty: Type,
    pub value: Option<i128>,
}

impl FloatKind {
    pub const fn size(self) -> u64 {
        match self {
            Self::Half | Self::BFloat16 => 2,
            Self::Single => 4,
            Self::Double => 8,
            Self::LongDouble | Self::Quad => 16,
        }
    }

    /// Debug info gives a size, and only the name tells two formats of one size apart.
    pub(crate) fn named(name: &str, size: u64) -> Option<Self> {
        match size {
            2 if name.contains("bf16") || name.contains("bfloat") => Some(Self::BFloat16),
            2 => Some(Self::Half),
            4 => Some(Self::Single),
            8 => Some(Self::Double),
            16 if ["128", "=16)", "(16)", "*16", "*32"].iter().any(|mark| name.contains(mark)) => Some(Self::Quad),
            16 => Some(Self::LongDouble),
            _ => None,
        }
    }

    const fn name(self) -> &'static str {
        match self {
            Self::Half => "half",
            Self::BFloat16 => "bfloat16",
            Self::Single => "float",
            Self::Double => "double",
            Self::LongDouble => "long double",
            Self::Quad => "__float128",
        }
    }
}

impl TypeKind {
    /// Compilers describe the wide characters as integers.
    pub(crate) fn integer_named(name: &str, signed: bool) -> Self {
        let is_character = ["wchar_t", "char8_t", "char16_t", "char32_t"].contains(&name);
        if is_character { Self::Char { signed } } else { Self::Integer { signed } }
    }
}

impl Enum {
    /// Compilers widen a value to 64 bits with or without its sign, so only the bits of the type's own size count.
    pub(crate) fn new(signed: bool, size: Option<u64>, mut enumerators: Vec<Enumerator>) -> Self {
        if let Some(size @ 1..=8) = size {
            let spare = 128 - 8 * size as u32;
            for Enumerator { value, .. } in &mut enumerators {
                *value = if signed { *value << spare >> spare } else { ((*value as u128) << spare >> spare) as i128 };
            }
        }
        Self { signed, enumerators }
    }
}

impl Definition {
    /// A type that has only a name.
    pub fn unspecified(name: &str) -> Self {
        if name == "decltype(nullptr)" {
            return Self::named(
                name,
                Some(POINTER_SIZE),
                TypeKind::Pointer { target: Type::void(), space: Space::Generic },
            );
        }
        Self::named(name, None, TypeKind::Void)
    }

    pub fn unnamed(kind: TypeKind) -> Self {
        Self { kind, name: None, size: None, bound: None }
    }

    pub fn named(name: impl Into<Arc<str>>, size: Option<u64>, kind: TypeKind) -> Self {
        Self { kind, name: Some(name.into()), size, bound: None }
    }

    pub fn unknown() -> Self {
        Self::named("<unknown type>", None, TypeKind::Void)
    }
}

impl From<Definition> for Type {
    fn from(definition: Definition) -> Self {
        Self(Arc::new(Node { definition: definition.into(), origin: None, ..Node::default() }))
    }
}

impl Type {
    pub fn new(name: &str, size: Option<u64>, kind: TypeKind) -> Self {
        Definition::named(name, size, kind).into()
    }

    /// A pointer, reference, array, vector, qualified or function type, whose name and size follow from its parts.
    pub fn derived(kind: TypeKind) -> Self {
        Definition::unnamed(kind).into()
    }

    pub fn void() -> Self {
        Self::new("void", None, TypeKind::Void)
    }

    pub fn bool() -> Self {
        Self::new("bool", Some(1), TypeKind::Bool)
    }

    pub fn char() -> Self {
        Self::new("char", Some(1), TypeKind::Char { signed: true })
    }

    /// `size` is in bytes.
    pub fn integer(size: u64, signed: bool) -> Self {
        let name = match size {
            1 if signed => "signed char",
            1 => "char",
            2 => "short",
            4 => "int",
            8 => "long",
            _ => "__int128",
        };
        Self::new(&format!("{}{name}", if signed { "" } else { "unsigned " }), Some(size), TypeKind::Integer { signed })
    }

    pub fn float(kind: FloatKind) -> Self {
        Self::new(kind.name(), Some(kind.size()), TypeKind::Float(kind))
    }

    #[must_use]
    pub fn pointer(&self, space: Space) -> Self {
        Self::derived(TypeKind::Pointer { target: self.clone(), space })
    }

    #[must_use]
    pub fn array(&self, count: Option<u64>) -> Self {
        Self::derived(TypeKind::Array { element: self.clone(), count })
    }

    #[must_use]
    pub fn vector(&self, count: u64) -> Self {
        Self::derived(TypeKind::Vector { element: self.clone(), count })
    }

    pub(crate) fn lazy(source: Arc<dyn TypeSource>, id: u64) -> Self {
        Self(Arc::new(Node { origin: Some((source, id)), ..Node::default() }))
    }

    pub(crate) fn definition(&self) -> &Definition {
        self.0.definition.get_or_init(|| match &self.0.origin {
            Some((source, id)) => Arc::clone(source).define(*id),
            None => Definition::unknown(),
        })
    }

    pub fn kind(&self) -> &TypeKind {
        &self.definition().kind
    }

    /// As a user would write it: qualified, with template arguments.
    pub fn name(&self) -> &str {
        self.0.spelling.get_or_init(|| crate::spelling::spell(self).into())
    }

    /// Keeps one thing that has been worked out from the type, which must not hold the type itself.
    pub fn memo<T: Any + Clone + Send + Sync>(&self, work_out: impl FnOnce() -> T) -> T {
        self.0.memo.get().and_then(|known| known.downcast_ref().cloned()).unwrap_or_else(|| {
            let answer = work_out();
            let _ = self.0.memo.set(Box::new(answer.clone()));
            answer
        })
    }

    /// The type without the typedefs and qualifiers around it.
    pub fn strip(&self) -> &Self {
        let mut ty = self;
        for _ in 0..MAX_CHAIN {
            match ty.kind() {
                TypeKind::Typedef(inner) | TypeKind::Qualified { inner, .. } => ty = inner,
                _ => break,
            }
        }
        ty
    }

    /// In bytes. `None` for void, a function, an incomplete type and an array of unknown length.
    pub fn size(&self) -> Option<u64> {
        let (mut ty, mut copies) = (self, 1_u64);
        for _ in 0..MAX_CHAIN {
            if let Some(size) = ty.definition().size {
                return size.checked_mul(copies);
            }
            let (inner, count) = match ty.kind() {
                TypeKind::Typedef(inner) | TypeKind::Qualified { inner, .. } => (inner, 1),
                TypeKind::Array { element, count } => (element, (*count)?),
                TypeKind::Shaped(shaped) => (&shaped.element, shaped.fixed_count()?),
                TypeKind::Vector { element, count } => (element, count.checked_next_power_of_two()?),
                TypeKind::Pointer { .. } | TypeKind::Reference { .. } => return copies.checked_mul(POINTER_SIZE),
                TypeKind::MemberPointer { target, .. } => {
                    let is_method = matches!(target.strip().kind(), TypeKind::Function { .. });
                    return copies.checked_mul(if is_method { 2 * POINTER_SIZE } else { POINTER_SIZE });
                }
                _ => return None,
            };
            (ty, copies) = (inner, copies.checked_mul(count)?);
        }
        None
    }
}

impl fmt::Debug for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
