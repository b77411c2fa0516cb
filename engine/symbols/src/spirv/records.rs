//! The debug instructions of a module, by id, read the same way in each set.
//!
//! `OpenCL.DebugInfo.100` and the `NonSemantic.Shader` sets number their instructions alike. The latter give numbers as
//! ids of constants, and leave out the operands that would refer forwards.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use lanescope_spirv::{Binary, Instruction, Op};

use crate::error::Warnings;
use crate::types::MAX_CHAIN;
use crate::{SourceLocation, names};

/// Instruction numbers.
pub(super) mod kind {
    pub const NONE: u32 = 0;
    pub const BASIC: u32 = 2;
    pub const POINTER: u32 = 3;
    pub const QUALIFIER: u32 = 4;
    pub const ARRAY: u32 = 5;
    pub const VECTOR: u32 = 6;
    pub const TYPEDEF: u32 = 7;
    pub const FUNCTION_TYPE: u32 = 8;
    pub const ENUM: u32 = 9;
    pub const COMPOSITE: u32 = 10;
    pub const MEMBER: u32 = 11;
    pub const INHERITANCE: u32 = 12;
    pub const MEMBER_POINTER: u32 = 13;
    pub const TEMPLATE: u32 = 14;
    pub const TEMPLATE_PARAMETER: u32 = 15;
    /// A template template parameter and a parameter pack. icpx has their numbers the wrong way round.
    pub const TEMPLATE_LISTS: [u32; 2] = [16, 17];
    pub const GLOBAL: u32 = 18;
    pub const FUNCTION_DECLARATION: u32 = 19;
    pub const FUNCTION: u32 = 20;
    pub const BLOCK: u32 = 21;
    pub const DISCRIMINATOR: u32 = 22;
    pub const SCOPE: u32 = 23;
    pub const NO_SCOPE: u32 = 24;
    pub const INLINED_AT: u32 = 25;
    pub const LOCAL: u32 = 26;
    pub const DECLARE: u32 = 28;
    pub const VALUE: u32 = 29;
    pub const EXPRESSION: u32 = 31;
    pub const SOURCE: u32 = 35;
    pub const FUNCTION_DEFINITION: u32 = 101;
    pub const LINE: u32 = 103;
    pub const NO_LINE: u32 = 104;
    /// The standard's number, and icpx's.
    pub const SUBRANGES: [u32; 2] = [110, 201];
}

pub(super) mod flag {
    pub const FORWARD_DECLARATION: u64 = 1 << 4;
    pub const ARTIFICIAL: u64 = 1 << 5;
    pub const OBJECT_POINTER: u64 = 1 << 8;
    pub const STATIC_MEMBER: u64 = 1 << 9;
    pub const LVALUE_REFERENCE: u64 = 1 << 11;
    pub const RVALUE_REFERENCE: u64 = 1 << 12;
    pub const OPTIMIZED: u64 = 1 << 13;
    pub const ENUM_CLASS: u64 = 1 << 14;
    pub const PASS_BY_REFERENCE: u64 = 1 << 16;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Set {
    OpenCl,
    Shader100,
    Shader200,
}

pub(super) struct Records {
    pub binary: Arc<Binary>,
    sets: HashMap<u32, Set>,
    /// Where each string, constant, global variable and debug instruction is.
    offsets: HashMap<u32, usize>,
    /// The debug instructions outside functions, in their order.
    outer: Vec<u32>,
}

#[derive(Clone, Copy)]
pub(super) struct Record<'a> {
    pub records: &'a Records,
    pub id: u32,
    pub set: Set,
    pub kind: u32,
    pub operands: &'a [u32],
}

impl Records {
    pub fn read(binary: Arc<Binary>, warnings: &Warnings) -> Self {
        let (mut sets, mut offsets, mut outer) = (HashMap::new(), HashMap::new(), Vec::new());
        let mut in_functions = false;
        for instruction in binary.instructions() {
            let id = match (instruction.op(), instruction.operands) {
                (Some(Op::ExtInstImport), &[id, ..]) => {
                    sets.extend(set_named(&instruction.string(1).0, warnings).map(|set| (id, set)));
                    continue;
                }
                (Some(Op::Function), _) => {
                    in_functions = true;
                    continue;
                }
                (Some(Op::String), &[id, ..]) => id,
                (Some(Op::ExtInst | Op::ExtInstWithForwardRefsKHR), &[_, id, set, ..]) if sets.contains_key(&set) => {
                    outer.extend((!in_functions).then_some(id));
                    id
                }
                (
                    Some(Op::Constant | Op::ConstantTrue | Op::ConstantFalse | Op::ConstantNull | Op::Undef),
                    &[_, id, ..],
                ) => id,
                (Some(Op::Variable), &[_, id, ..]) if !in_functions => id,
                _ => continue,
            };
            offsets.insert(id, instruction.offset);
        }
        Self { binary, sets, offsets, outer }
    }

    pub fn instruction(&self, id: u32) -> Option<Instruction<'_>> {
        self.binary.instruction_at(*self.offsets.get(&id)?)
    }

    pub fn record_of<'a>(&'a self, instruction: &Instruction<'a>) -> Option<Record<'a>> {
        let (Some(Op::ExtInst | Op::ExtInstWithForwardRefsKHR), &[_, id, set, kind, ref operands @ ..]) =
            (instruction.op(), instruction.operands)
        else {
            return None;
        };
        Some(Record { records: self, id, set: *self.sets.get(&set)?, kind, operands })
    }

    /// `None` also for `DebugInfoNone`.
    pub fn get(&self, id: u32) -> Option<Record<'_>> {
        self.record_of(&self.instruction(id)?).filter(|record| record.kind != kind::NONE)
    }

    /// Whether `id` stands for no value at all.
    pub fn is_absent(&self, id: u32) -> bool {
        self.instruction(id).is_some_and(|found| found.op() == Some(Op::Undef) || self.record_of(&found).is_some())
    }

    pub fn outer(&self) -> impl Iterator<Item = Record<'_>> {
        self.outer.iter().filter_map(|&id| self.get(id))
    }

    pub fn constant(&self, id: u32) -> Option<u64> {
        let instruction = self.instruction(id)?;
        match (instruction.op()?, instruction.operands) {
            (Op::Constant, &[_, _, low]) => Some(low.into()),
            (Op::Constant, &[_, _, low, high]) => Some(u64::from(high) << 32 | u64::from(low)),
            (Op::ConstantTrue, _) => Some(1),
            (Op::ConstantFalse | Op::ConstantNull, _) => Some(0),
            _ => None,
        }
    }

    fn string(&self, id: u32) -> Option<String> {
        let instruction = self.instruction(id).filter(|found| found.op() == Some(Op::String))?;
        Some(instruction.string(1).0).filter(|text| !text.is_empty())
    }

    /// `id` is that of a `DebugSource`, or of its string, as in icpx's `DebugLine`.
    pub fn file(&self, id: u32) -> Option<Arc<Path>> {
        let source = self.get(id).filter(|record| record.kind == kind::SOURCE);
        let name = source.map_or_else(|| self.string(id), |source| source.text(0))?;
        Some(Path::new(&name).components().collect::<PathBuf>().into())
    }
}

fn set_named(name: &str, warnings: &Warnings) -> Option<Set> {
    match name {
        "OpenCL.DebugInfo.100" | "SPIRV.debug" => Some(Set::OpenCl),
        "NonSemantic.Shader.DebugInfo.100" => Some(Set::Shader100),
        "NonSemantic.Shader.DebugInfo.200" => Some(Set::Shader200),
        _ if name.contains("DebugInfo") => {
            warnings.add(format_args!(
                "its debug info, {name}, is not supported; translate it with --spirv-debug-info-version=ocl-100"
            ));
            None
        }
        _ => None,
    }
}

impl<'a> Record<'a> {
    pub fn word(&self, index: usize) -> Option<u32> {
        self.operands.get(index).copied()
    }

    /// An operand that is a literal in one family and a constant in the other.
    pub fn number(&self, index: usize) -> Option<u64> {
        if self.set == Set::OpenCl { self.word(index).map(u64::from) } else { self.constant(index) }
    }

    pub fn constant(&self, index: usize) -> Option<u64> {
        self.records.constant(self.word(index)?)
    }

    pub fn has_flag(&self, index: usize, flag: u64) -> bool {
        self.number(index).is_some_and(|flags| flags & flag != 0)
    }

    /// `None` if it is empty.
    pub fn text(&self, index: usize) -> Option<String> {
        self.records.string(self.word(index)?)
    }

    /// A template stands for the type or function that it wraps.
    pub fn follow(&self, index: usize) -> Option<Self> {
        let record = self.records.get(self.word(index)?)?;
        if record.kind == kind::TEMPLATE { self.records.get(record.word(0)?) } else { Some(record) }
    }

    pub fn follow_from(self, index: usize) -> impl Iterator<Item = Self> {
        (index..self.operands.len()).filter_map(move |index| self.follow(index))
    }

    /// For a function, variable, typedef, enumeration or composite.
    pub fn declared(&self) -> Option<SourceLocation> {
        let line = self.number(3).filter(|&line| line != 0)? as u32;
        Some(SourceLocation { file: self.records.file(self.word(2)?)?, line, column: 0 })
    }

    pub fn parent(&self) -> Option<Self> {
        match self.kind {
            kind::BLOCK => self.follow(3),
            kind::DISCRIMINATOR => self.follow(2),
            kind::TYPEDEF
            | kind::ENUM
            | kind::COMPOSITE
            | kind::GLOBAL
            | kind::FUNCTION_DECLARATION
            | kind::FUNCTION
            | kind::LOCAL => self.follow(5),
            _ => None,
        }
    }

    /// This record and the scopes around it, innermost first.
    pub fn outwards(self) -> impl Iterator<Item = Self> {
        // Blocks nest as deep as a chain of `else if` is long.
        std::iter::successors(Some(self), Self::parent).take(MAX_CHAIN * MAX_CHAIN)
    }

    /// Clang makes a lambda a class with no name, and icpx names a kernel's lambda after its type info.
    pub fn is_closure(&self) -> bool {
        self.kind == kind::COMPOSITE
            && self.text(0).map_or(self.number(1) == Some(0), |name| names::names_a_closure(&name))
    }

    /// One component. `None` for what is no part of a qualified name.
    fn own_name(&self) -> Option<String> {
        let anonymous = match self.kind {
            // A namespace is a block with a name.
            kind::BLOCK => {
                return self.word(4).map(|_| self.text(4).unwrap_or_else(|| names::ANONYMOUS_NAMESPACE.to_owned()));
            }
            _ if self.is_closure() => return Some(names::CLOSURE.to_owned()),
            kind::COMPOSITE if self.number(1) == Some(2) => "(anonymous union)",
            kind::COMPOSITE => "(anonymous struct)",
            kind::ENUM => "(anonymous enum)",
            kind::TYPEDEF | kind::GLOBAL | kind::FUNCTION_DECLARATION | kind::FUNCTION => "??",
            _ => return None,
        };
        Some(self.text(0).unwrap_or_else(|| anonymous.to_owned()))
    }

    pub fn qualified_name(self) -> String {
        self.name_until(|_| false)
    }

    /// A local class keeps its function in its name, by which its methods are found.
    pub fn type_name(self) -> String {
        self.name_until(|scope| scope.kind == kind::FUNCTION && self.kind != kind::COMPOSITE)
    }

    fn name_until(self, is_too_far: impl Fn(&Self) -> bool) -> String {
        let mut parts: Vec<String> = self
            .outwards()
            .take_while(|scope| !is_too_far(scope))
            .filter_map(|scope| scope.own_name())
            .take(MAX_CHAIN)
            .collect();
        parts.reverse();
        parts.join("::")
    }

    pub fn function_name(self) -> Arc<str> {
        let demangled = self.text(6).or_else(|| self.text(0)).and_then(|name| names::demangle(&name));
        demangled.unwrap_or_else(|| names::readable(&self.qualified_name())).into()
    }
}
