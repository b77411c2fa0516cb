//! A handle to the type of a program's value.
//!
//! A type from debug info is read when it is first looked into, and each mention of another type is a fresh handle. So
//! a recursive type is an endless tree with no cycle of owners, and whoever walks one must bound the depth.

mod kinds;
mod spelling;

use std::any::Any;
use std::fmt;
use std::sync::{Arc, OnceLock};

use lanescope_target::Space;

pub use self::kinds::*;
pub(crate) use self::spelling::CHARACTER;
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
        self.0.spelling.get_or_init(|| spelling::spell(self).into())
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
