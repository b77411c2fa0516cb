//! The kinds of type, and what each is made of.

use std::sync::Arc;

use lanescope_target::Space;

use super::Type;
use crate::Shaped;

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

    pub(super) const fn name(self) -> &'static str {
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
