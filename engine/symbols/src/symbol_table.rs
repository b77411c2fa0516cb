//! The names that an image gives to addresses, with or without debug info.

use std::ops::{Index, Range};

/// Symbols nest only where a compiler puts helpers inside a function, so the one around an address is never far back.
const MAX_NESTED: usize = 64;

pub(crate) struct Symbol {
    pub name: Box<str>,
    pub range: Range<u64>,
    pub kind: SymbolKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SymbolKind {
    Function,
    /// Code that only passes control on: a PLT stub, a thunk or a kernel's wrapper.
    Trampoline,
    /// Code that picks a function at load time, and bears its name.
    Resolver,
    Data,
}

/// In address order. Of the aliases at one address the plainest comes last.
#[derive(Default)]
pub(crate) struct SymbolTable(Vec<Symbol>);

impl Index<usize> for SymbolTable {
    type Output = Symbol;

    fn index(&self, index: usize) -> &Symbol {
        &self.0[index]
    }
}

impl SymbolTable {
    pub fn new(mut symbols: Vec<Symbol>) -> Self {
        let oddness = |symbol: &Symbol| {
            (symbol.range.is_empty(), symbol.name.bytes().take_while(|&byte| byte == b'_').count(), symbol.name.len())
        };
        symbols.sort_unstable_by(|a, b| {
            a.range.start.cmp(&b.range.start).then_with(|| (oddness(b), &b.name).cmp(&(oddness(a), &a.name)))
        });
        symbols.dedup_by(|a, b| a.range == b.range && a.name == b.name);
        Self(symbols)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Symbol> {
        self.0.iter()
    }

    pub fn starting_in(&self, range: Range<u64>) -> impl Iterator<Item = &Symbol> {
        let rest = &self.0[self.0.partition_point(|symbol| symbol.range.start < range.start)..];
        rest.iter().take_while(move |symbol| symbol.range.start < range.end)
    }

    pub fn at(&self, address: u64) -> Option<&Symbol> {
        let before = &self.0[..self.0.partition_point(|symbol| symbol.range.start <= address)];
        before.iter().rev().take(MAX_NESTED).find(|symbol| symbol.range.contains(&address))
    }

    /// Gives code that was written without a size everything up to the next symbol, within `code`.
    pub fn stretch_unsized(&mut self, code: &[Range<u64>]) {
        for index in 0..self.0.len() {
            let Symbol { range, kind, .. } = &self.0[index];
            if range.is_empty() && *kind != SymbolKind::Data && self.at(range.start).is_none() {
                let next = self.0.get(self.0.partition_point(|other| other.range.start <= range.start));
                let limit = code.iter().find(|code| code.contains(&range.start)).map_or(range.start, |code| code.end);
                self.0[index].range.end = next.map_or(limit, |next| next.range.start.min(limit));
            }
        }
    }
}
