//! The loaded modules, as far as this crate reads them: functions and their code.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use lanescope_target::{Image, ImageData, ModuleId, Pc};
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol, RelocationTarget, SymbolKind};

use crate::bytes::{Record, slice};
use crate::sass::{self, Flow, INSTRUCTION_SIZE, Sass};

/// A text section. Optimised code keeps a kernel's callees in the kernel's own.
pub struct Function {
    pub module: ModuleId,
    pub device: u32,
    pub name: String,
    pub range: Range<Pc>,
    /// What the operands that the loader fills in stand for. The image holds wrong bits for them.
    pub relocated: BTreeMap<Pc, String>,
    pub listing: OnceLock<Result<BTreeMap<Pc, String>, String>>,
    image: Arc<[u8]>,
    file_offset: u64,
}

impl Function {
    pub fn bytes(&self, pc: Pc, size: u64) -> Option<&[u8]> {
        let code = slice(&self.image, self.file_offset, self.range.end.0 - self.range.start.0)?;
        slice(code, pc.0.checked_sub(self.range.start.0)?, size)
    }

    fn instruction(&self, pc: Pc) -> Option<Sass> {
        Some(Sass(u128::from_le_bytes(self.bytes(pc, INSTRUCTION_SIZE)?.try_into().ok()?)))
    }

    fn instructions_from(&self, start: Pc) -> impl Iterator<Item = (Pc, Sass)> {
        std::iter::successors(Some(start), |&pc| Some(sass::next(pc))).map_while(|pc| Some((pc, self.instruction(pc)?)))
    }

    /// Whether a plain branch or a return can bring a thread to the instruction after `pc`, around the one at `pc`.
    pub fn has_way_around(&self, pc: Pc, generation: u32) -> bool {
        let leads_there = |(at, sass): (Pc, Sass)| match sass.branch_offset(generation) {
            _ if at == pc => sass.flow() == Flow::Call,
            offset => offset.is_some_and(|offset| at.0.wrapping_add_signed(offset) == pc.0),
        };
        self.instructions_from(self.range.start).any(leads_there)
    }

    /// Whether one thread can come to `pc` more than once.
    pub fn may_repeat(&self, pc: Pc) -> bool {
        let leads_back = |at, branch: Sass| branch.may_loop() && branch.reach_back() >= sass::next(at).0 - pc.0;
        // A function ends with a branch to itself that nothing reaches, and padding.
        let is_last = |at| self.instructions_from(sass::next(at)).all(|(_, instruction)| instruction.is_nop());
        self.instructions_from(pc).any(|(at, sass)| sass.is_return() || (leads_back(at, sass) && !is_last(at)))
    }
}

/// With lazy loading, the driver gives section addresses for the latest batch of functions alone. Symbols keep theirs.
fn restore_section_addresses(image: &mut [u8]) -> object::Result<()> {
    let mut starts = BTreeMap::new();
    for symbol in
        ElfFile64::<LittleEndian>::parse(&*image)?.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text)
    {
        if let Some(section) = symbol.section_index() {
            let start = starts.entry(section.0 as u64).or_insert(u64::MAX);
            *start = symbol.address().min(*start);
        }
    }
    let table = Record(image).u64(40);
    for (section, start) in starts {
        let field = table.saturating_add(section * 64 + 16) as usize;
        if let Some(address @ [0, 0, 0, 0, 0, 0, 0, 0]) = image.get_mut(field..).and_then(<[u8]>::first_chunk_mut) {
            *address = start.to_le_bytes();
        }
    }
    Ok(())
}

#[derive(Default)]
pub struct Code {
    functions: BTreeMap<Pc, Arc<Function>>,
}

impl Code {
    /// Takes in a relocated image. `None` if the driver has loaded none of its functions.
    pub fn add(&mut self, module: ModuleId, device: u32, mut image: Vec<u8>) -> object::Result<Option<Image>> {
        restore_section_addresses(&mut image)?;
        let image: Arc<[u8]> = image.into();
        let file = ElfFile64::<LittleEndian>::parse(&*image)?;
        let mut first_name = None;
        for symbol in file.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.address() != 0) {
            let Some(index) = symbol.section_index() else { continue };
            let section = file.section_by_index(index)?;
            let (start, name) = (symbol.address(), symbol.name()?);
            let Some((file_offset, size)) = section.file_range().filter(|_| start == section.address()) else {
                continue;
            };
            let describe = |(offset, relocation): (u64, object::Relocation)| {
                let RelocationTarget::Symbol(target) = relocation.target() else { return None };
                let name = file.symbol_by_index(target).ok()?.name().ok()?;
                let pc = Pc(if offset < size { start.saturating_add(offset) } else { offset });
                Some((
                    pc,
                    if relocation.addend() == 0 { name.into() } else { format!("{name}+{:#x}", relocation.addend()) },
                ))
            };
            let function = Function {
                module,
                device,
                name: name.into(),
                range: Pc(start)..Pc(start.saturating_add(size)),
                relocated: section.relocations().filter_map(describe).collect(),
                listing: OnceLock::new(),
                image: image.clone(),
                file_offset,
            };
            self.functions.insert(Pc(start), Arc::new(function));
            let is_kernel = symbol.elf_symbol().st_other.0 & 0x10 != 0;
            if is_kernel || first_name.is_none() {
                first_name = Some(name.to_owned());
            }
        }
        Ok(first_name.map(|name| Image {
            id: module,
            name: format!("cubin of {name:.60}"),
            base: 0,
            data: ImageData::Elf(image.clone()),
            sources: Vec::new(),
        }))
    }

    pub fn remove(&mut self, module: ModuleId) {
        self.functions.retain(|_, function| function.module != module);
    }

    pub fn function_at(&self, pc: Pc) -> Option<&Arc<Function>> {
        self.functions.range(..=pc).next_back().map(|(_, function)| function).filter(|found| found.range.contains(&pc))
    }

    pub fn instruction(&self, pc: Pc) -> Option<Sass> {
        self.function_at(pc)?.instruction(pc)
    }

    /// Every branch that can close a loop in the module that holds `pc`.
    pub fn loop_ends(&self, pc: Pc) -> Vec<Pc> {
        let module = self.function_at(pc).map(|function| function.module);
        let functions = self.functions.values().filter(|function| Some(function.module) == module);
        let instructions = functions.flat_map(|function| function.instructions_from(function.range.start));
        instructions.filter(|(_, instruction)| instruction.may_loop()).map(|(pc, _)| pc).collect()
    }
}
