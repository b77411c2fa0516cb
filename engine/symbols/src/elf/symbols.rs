//! Reads an image's symbol tables.

use memchr::memmem;
use object::read::elf::Sym;
use object::{Object, ObjectSymbol, elf};

use super::{Elf, relocate, span};
use crate::names;
use crate::symbol_table::{Symbol, SymbolKind, SymbolTable};

/// The flag in `st_other` that marks a CUDA kernel.
const CUDA_ENTRY: u8 = 0x10;

impl Elf {
    pub fn symbols(&self) -> &SymbolTable {
        self.symbols.get_or_init(|| {
            let mut symbols = self.plt_stubs();
            symbols.extend(self.with_debug_file().flat_map(Self::own_symbols));
            let mut table = SymbolTable::new(symbols);
            table.stretch_unsized(&self.code);
            table
        })
    }

    /// Far cheaper than building the table, which most libraries never need.
    pub fn may_have_symbol(&self, word: &str) -> bool {
        let in_file = |file: super::File<'_>| {
            let tables = [file.elf_symbol_table().string_section(), file.elf_dynamic_symbol_table().string_section()];
            let mut texts = tables
                .into_iter()
                .filter_map(|index| object::ObjectSection::data(&file.section_by_index(index).ok()?).ok());
            texts.any(|text| memmem::find(text, word.as_bytes()).is_some())
        };
        self.with_debug_file().filter_map(Self::file).any(in_file)
    }

    pub fn cuda_kernel_count(&self) -> usize {
        let is_kernel =
            |symbol: &&elf::Sym64<_>| symbol.st_type() == elf::STT_FUNC && symbol.st_other().0 & CUDA_ENTRY != 0;
        self.file().map_or(0, |file| file.elf_symbol_table().iter().filter(is_kernel).count())
    }

    fn with_debug_file(&self) -> impl Iterator<Item = &Self> {
        [self].into_iter().chain(Some(self.debug_file()).filter(|&found| !std::ptr::eq(found, self)))
    }

    fn own_symbols(&self) -> Vec<Symbol> {
        let Some(file) = self.file() else { return Vec::new() };
        let defined = file.symbols().chain(file.dynamic_symbols()).filter(|symbol| symbol.section_index().is_some());
        let symbols = defined.filter_map(|symbol| {
            let (name, address) = (symbol.name().ok()?, relocate::address_of(&file, &symbol));
            let kind = match symbol.elf_symbol().st_type() {
                // A label within each kernel, and the debug info's own names for sections.
                _ if self.is_intel() && (name == "_entry" || symbol.size() == 0) => return None,
                elf::STT_OBJECT => SymbolKind::Data,
                _ if !self.is_code(address) => return None,
                elf::STT_FUNC if names::is_thunk(name) => SymbolKind::Trampoline,
                elf::STT_FUNC | elf::STT_NOTYPE => SymbolKind::Function,
                elf::STT_GNU_IFUNC => SymbolKind::Resolver,
                _ => return None,
            };
            let name = name.split('@').next().filter(|name| !name.is_empty())?;
            // A cubin gives shared variables an offset for an address.
            let is_offset = self.is_cubin() && address <= u32::MAX.into();
            (address != 0 && !is_offset).then(|| Symbol {
                name: name.into(),
                range: span(address, symbol.size()),
                kind,
            })
        });
        symbols.collect()
    }
}
