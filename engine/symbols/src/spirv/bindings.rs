//! Works out where a variable is from the `DebugDeclare` and `DebugValue` instructions of its function.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::records::{Record, Records, kind};
use crate::Location;
use crate::function::ScopeId;
use crate::location::{Binary, Expression, Op, Part};

/// The codes of `DebugOperation`.
const DEREF: u64 = 0;
const PLUS_CONSTANT: u64 = 3;
const SWAP: u64 = 5;
const XDEREF: u64 = 6;
const STACK_VALUE: u64 = 7;
const CONSTANT: u64 = 8;
const FRAGMENT: u64 = 9;

/// Those whose low bits do not depend on a value's sign, which SPIR-V does not record.
const ARITHMETIC: [(u64, Binary); 7] = [
    (1, Binary::Add),
    (2, Binary::Subtract),
    (27, Binary::And),
    (30, Binary::Multiply),
    (33, Binary::Or),
    (34, Binary::ShiftLeft),
    (37, Binary::Xor),
];

/// The offset and size, in bits, of the part of a variable that is described.
type Fragment = (u64, u64);
const WHOLE: Fragment = (0, u64::MAX);

#[derive(Clone, Copy)]
pub(super) struct Binding {
    pub offset: u64,
    pub record: u32,
}

#[derive(Default)]
pub(super) struct Bindings {
    /// Each scope's variables, in the order in which they are first described.
    variables: HashMap<ScopeId, Vec<u32>>,
    /// In their order.
    bindings: HashMap<(ScopeId, u32), Vec<Binding>>,
    /// The offset and label of each block.
    blocks: Vec<(u64, u32)>,
    /// By label. A branch's other operands may add an edge that is not there, which costs a value at worst.
    predecessors: HashMap<u32, Vec<usize>>,
}

#[derive(PartialEq)]
struct Described {
    is_declaration: bool,
    fragment: Fragment,
    ops: Vec<Op>,
}

impl Bindings {
    pub fn start_block(&mut self, label: u32, offset: u64) {
        self.blocks.push((offset, label));
    }

    pub fn end_block(&mut self, targets: &[u32]) {
        let block = self.blocks.len().checked_sub(1);
        targets.iter().for_each(|&label| self.predecessors.entry(label).or_default().extend(block));
    }

    pub fn is_in_first_block(&self) -> bool {
        self.blocks.len() == 1
    }

    pub fn has(&self, scope: ScopeId, variable: u32) -> bool {
        self.bindings.contains_key(&(scope, variable))
    }

    pub fn add(&mut self, scope: ScopeId, variable: u32, binding: Binding) {
        if !self.has(scope, variable) {
            self.variables.entry(scope).or_default().push(variable);
        }
        self.bindings.entry((scope, variable)).or_default().push(binding);
    }

    pub fn variables(&self, scope: ScopeId) -> &[u32] {
        self.variables.get(&scope).map_or(&[], Vec::as_slice)
    }

    pub fn location(&self, records: &Records, scope: ScopeId, variable: u32, address: u64) -> Location {
        let bindings = self.bindings.get(&(scope, variable)).into_iter().flatten();
        let mut all: Vec<_> =
            bindings.filter_map(|binding| Some((binding.offset, describe(records.get(binding.record)?)))).collect();
        // A declaration holds for the variable's whole life.
        let is_declared = all.iter().any(|(_, described)| described.is_declaration);
        all.retain(|(_, described)| described.is_declaration == is_declared);
        let fragments: BTreeSet<Fragment> = all.iter().map(|(_, described)| described.fragment).collect();
        let current = fragments.into_iter().filter_map(|fragment| {
            let touching: Vec<_> = all.iter().filter(|(_, described)| overlap(described.fragment, fragment)).collect();
            let latest =
                || touching.iter().rfind(|(offset, _)| *offset < address).or(touching.first()).map(|(_, found)| found);
            if is_declared { latest() } else { self.reaching(&touching, address) }
                .filter(|found| found.fragment == fragment)
        });
        let (mut parts, mut end) = (Vec::new(), 0);
        for Described { fragment: (start, bits), ops, .. } in current {
            if (*start, *bits) == WHOLE {
                return Location::always(Expression::new(ops.clone()));
            }
            if let Some(gap) = start.checked_sub(end) {
                parts.extend((gap > 0).then_some(Part { ops: Vec::new(), piece: Some((gap, 0)) }));
                parts.push(Part { ops: ops.clone(), piece: Some((*bits, 0)) });
                end = start.saturating_add(*bits);
            }
        }
        if parts.is_empty() { Location::default() } else { Location::always(Expression::from_parts(parts)) }
    }

    /// The value that every way to `address` last gave. Where two ways differ, either could be stale.
    fn reaching<'a>(&self, values: &[&'a (u64, Described)], address: u64) -> Option<&'a Described> {
        let block = self.blocks.partition_point(|&(start, _)| start <= address).checked_sub(1)?;
        let (mut waiting, mut seen, mut agreed) = (vec![(block, address)], HashSet::new(), None);
        while let Some((block, end)) = waiting.pop() {
            let (start, label) = self.blocks[block];
            match values[..values.partition_point(|(offset, _)| *offset < end)].last() {
                Some((offset, value)) if *offset >= start => {
                    if *agreed.get_or_insert(value) != value {
                        return None;
                    }
                }
                _ if block == 0 => return None,
                _ => {
                    let new = self.predecessors.get(&label).into_iter().flatten().filter(|&&block| seen.insert(block));
                    waiting
                        .extend(new.map(|&block| (block, self.blocks.get(block + 1).map_or(u64::MAX, |next| next.0))));
                }
            }
        }
        agreed
    }
}

fn overlap(left: Fragment, right: Fragment) -> bool {
    left.0 < right.0.saturating_add(right.1) && right.0 < left.0.saturating_add(left.1)
}

fn describe(record: Record<'_>) -> Described {
    let is_declaration = record.kind == kind::DECLARE;
    let (mut ops, fragment) = record.follow(2).map_or((Vec::new(), WHOLE), operations);
    match record.word(1).filter(|&id| !record.records.is_absent(id)).map(u64::from) {
        None => ops.clear(),
        Some(register) if ops.is_empty() && !is_declaration => ops.push(Op::Register(register)),
        Some(register) => {
            // A value that is read from memory is in that memory.
            ops.pop_if(|last| *last == Op::Deref(8) && !is_declaration);
            ops.insert(0, Op::RegisterValue { register, offset: 0 });
        }
    }
    Described { is_declaration, fragment, ops }
}

pub(super) fn operations(expression: Record<'_>) -> (Vec<Op>, Fragment) {
    let (mut ops, mut fragment) = (Vec::new(), WHOLE);
    for operation in expression.follow_from(0) {
        match (operation.number(0), operation.number(1), operation.number(2)) {
            (Some(DEREF), ..) => ops.push(Op::Deref(8)),
            (Some(code), ..) if let Some(&(_, binary)) = ARITHMETIC.iter().find(|(known, _)| *known == code) => {
                ops.push(Op::Binary(binary))
            }
            (Some(PLUS_CONSTANT), Some(offset), _) => ops.extend(Op::plus(offset as i64)),
            (Some(SWAP), ..) => ops.push(Op::Swap),
            // Clang's way to name an address space, which the address tells anyway. It reads nothing.
            (Some(XDEREF), ..) if matches!(ops[..], [.., Op::Constant(_), Op::Swap]) => ops.truncate(ops.len() - 2),
            (Some(STACK_VALUE), ..) => ops.push(Op::StackValue),
            (Some(CONSTANT), Some(value), _) => ops.push(Op::Constant(value)),
            (Some(FRAGMENT), Some(offset), Some(bits)) => fragment = (offset, bits),
            (code, ..) => ops.push(Op::unsupported(format_args!("debug operation {}", code.unwrap_or(0)))),
        }
    }
    (ops, fragment)
}
