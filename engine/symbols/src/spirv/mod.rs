//! Lowers SPIR-V's two families of debug info into the model.

mod bindings;
mod code;
mod layout;
mod reader;
mod records;
mod types;

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use lanescope_spirv::Binary;

use layout::Layout;
use reader::Reader;

use crate::Language;
use crate::error::Warnings;
use crate::symbol_table::SymbolTable;

pub(crate) struct Spirv {
    binary: Arc<Binary>,
    layout: OnceLock<Arc<Layout>>,
}

impl Spirv {
    pub fn parse(bytes: &[u8]) -> Result<Self, lanescope_spirv::Error> {
        Ok(Self { binary: Arc::new(Binary::parse(bytes)?), layout: OnceLock::new() })
    }

    fn layout(&self) -> &Arc<Layout> {
        self.layout.get_or_init(|| Arc::new(Layout::read(&self.binary)))
    }

    pub fn extent(&self) -> Range<u64> {
        0..size_of_val(self.binary.words()) as u64
    }

    pub fn language(&self) -> Language {
        self.layout().language
    }

    pub fn symbols(&self) -> &SymbolTable {
        &self.layout().symbols
    }

    pub fn debug_info(&self, warnings: &Warnings) -> Arc<Reader> {
        Arc::new(Reader::new(self.binary.clone(), self.layout().clone(), warnings))
    }
}
