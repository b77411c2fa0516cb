//! Types, with their layout in memory and in columns.

use std::sync::{Arc, OnceLock};

use spirv::StorageClass;

use super::library::{Scalar, Shape};
use crate::memory::Field;

const MAX_SIZE: u64 = 1 << 40;
const MAX_DEPTH: u32 = 128;

/// The most scalars that a value can have outside memory.
const MAX_LEAVES: u64 = 1 << 14;

#[derive(Debug)]
pub struct Type {
    pub kind: Kind,
    pub size: u64,
    pub align: u64,
    /// How many scalars it is made of.
    leaves: u64,
    depth: u32,
    fields: OnceLock<Arc<[Field]>>,
}

#[derive(Debug)]
pub enum Kind {
    Void,
    Bool,
    Int(u32),
    Float(u32),
    /// The pointee is an id, since it may be declared later.
    Pointer {
        class: Option<StorageClass>,
        pointee: u32,
    },
    /// An event, image, sampler, pipe or queue.
    Handle,
    /// A vector or an array.
    Sequence {
        element: Arc<Type>,
        count: u64,
    },
    Struct(Vec<Member>),
}

#[derive(Clone, Debug)]
pub struct Member {
    pub ty: Arc<Type>,
    pub offset: u64,
    pub first_leaf: u64,
}

impl Type {
    fn new(kind: Kind, size: u64, align: u64, leaves: u64, depth: u32) -> Option<Self> {
        (size <= MAX_SIZE && depth <= MAX_DEPTH).then(|| Self {
            kind,
            size,
            align,
            leaves,
            depth,
            fields: OnceLock::new(),
        })
    }

    pub fn simple(kind: Kind) -> Option<Self> {
        let size = match kind {
            Kind::Void => return Self::new(kind, 0, 1, 0, 0),
            Kind::Bool => 1,
            Kind::Int(bits @ 1..=64) | Kind::Float(bits @ (16 | 32 | 64)) => bits.div_ceil(8).next_power_of_two(),
            Kind::Pointer { .. } | Kind::Handle => 8,
            _ => return None,
        };
        Self::new(kind, size.into(), size.into(), 1, 0)
    }

    /// A vector of three takes the room of four.
    pub fn vector(element: Arc<Self>, count: u32) -> Option<Self> {
        let size = element.size * u64::from(count.checked_next_power_of_two()?);
        (element.depth == 0 && element.leaves == 1 && count > 0).then_some(())?;
        Self::new(Kind::Sequence { element, count: count.into() }, size, size, count.into(), 1)
    }

    pub fn array(element: Arc<Self>, count: u64) -> Option<Self> {
        let (size, leaves) = (element.size.checked_mul(count)?, element.leaves.checked_mul(count)?);
        let (align, depth) = (element.align, element.depth + 1);
        Self::new(Kind::Sequence { element, count }, size, align, leaves, depth)
    }

    pub fn structure(types: Vec<Arc<Self>>, packed: bool) -> Option<Self> {
        let (mut size, mut align, mut leaves, mut depth) = (0_u64, 1, 0, 0);
        let mut members = Vec::new();
        for ty in types {
            let member_align = if packed { 1 } else { ty.align };
            let (offset, first_leaf) = (size.next_multiple_of(member_align), leaves);
            (size, align) = (offset + ty.size, align.max(member_align));
            (leaves, depth) = (leaves + ty.leaves, depth.max(ty.depth));
            members.push(Member { ty, offset, first_leaf });
        }
        Self::new(Kind::Struct(members), size.next_multiple_of(align), align, leaves, depth + 1)
    }

    /// `None` if a value of this type is too large for columns.
    pub fn columns(&self) -> Option<u32> {
        (self.leaves <= MAX_LEAVES).then_some(self.leaves as u32)
    }

    pub fn member(&self, index: u64) -> Option<Member> {
        match &self.kind {
            Kind::Sequence { element, count } if index < *count => {
                Some(Member { ty: element.clone(), offset: index * element.size, first_leaf: index * element.leaves })
            }
            Kind::Struct(members) => members.get(index as usize).cloned(),
            _ => None,
        }
    }

    /// The member that a path of literal indices leads to.
    pub fn descend(self: &Arc<Self>, indices: &[u32]) -> Option<Member> {
        indices.iter().try_fold(Member { ty: self.clone(), offset: 0, first_leaf: 0 }, |outer, &index| {
            let inner = outer.ty.member(index.into())?;
            Some(Member {
                offset: outer.offset + inner.offset,
                first_leaf: outer.first_leaf + inner.first_leaf,
                ..inner
            })
        })
    }

    /// A vector's element, or the type itself.
    pub fn element(&self) -> &Self {
        match &self.kind {
            Kind::Sequence { element, .. } => element,
            _ => self,
        }
    }

    /// The width of a scalar or of a vector's elements.
    pub fn bits(&self) -> u32 {
        match self.element().kind {
            Kind::Bool => 1,
            Kind::Int(bits) | Kind::Float(bits) => bits,
            _ => 64,
        }
    }

    pub fn scalar(&self) -> Option<Scalar> {
        match self.element().kind {
            Kind::Int(bits) => Scalar::int(bits),
            Kind::Float(bits) => Scalar::float(bits),
            Kind::Bool => Some(Scalar::I8),
            Kind::Pointer { .. } => Some(Scalar::I64),
            _ => None,
        }
    }

    pub fn shape(&self) -> Option<Shape> {
        Some(Shape { scalar: self.scalar()?, len: self.columns().filter(|len| (1..=16).contains(len))? as usize })
    }

    /// Where each scalar lies in memory. Empty for a type that is too large for columns.
    pub fn fields(&self) -> &Arc<[Field]> {
        self.fields.get_or_init(|| {
            let mut fields = Vec::new();
            if self.columns().is_some() {
                self.collect_fields(0, &mut fields);
            }
            fields.into()
        })
    }

    fn collect_fields(&self, offset: u64, fields: &mut Vec<Field>) {
        match &self.kind {
            _ if self.leaves == 0 => {}
            Kind::Sequence { .. } | Kind::Struct(_) => (0..)
                .map_while(|index| self.member(index))
                .for_each(|member| member.ty.collect_fields(offset + member.offset, fields)),
            _ => fields.push(Field { offset, size: self.bits().div_ceil(8) as u8 }),
        }
    }
}

/// The bytes from the start of a value to the end of its last scalar.
pub fn extent(fields: &[Field]) -> u64 {
    fields.last().map_or(0, |last| last.offset + u64::from(last.size))
}
