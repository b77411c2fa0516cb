//! What a module tells without debug info: its functions, their names, and who calls whom.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use lanescope_spirv::{Binary, Op};
use spirv::{Decoration, SourceLanguage};

use crate::symbol_table::{Symbol, SymbolKind, SymbolTable};
use crate::{Language, names};

pub(super) struct Layout {
    /// Those that have a body, in their order.
    pub functions: Vec<Body>,
    pub symbols: SymbolTable,
    pub language: Language,
    by_id: HashMap<u32, usize>,
}

pub(super) struct Body {
    pub id: u32,
    pub name: String,
    /// From its `OpFunction`.
    pub range: Range<u64>,
    /// The first instruction that runs.
    pub entry: u64,
    pub is_kernel: bool,
    /// A kernel that only passes its arguments on.
    pub is_wrapper: bool,
    /// Its statements are in another function of the same name.
    pub has_moved: bool,
    callees: Vec<u32>,
}

impl Layout {
    pub fn read(binary: &Binary) -> Self {
        let (mut names, mut kernels) = (HashMap::new(), HashMap::new());
        let (mut functions, mut source) = (Vec::new(), None);
        let mut open: Option<(Body, usize)> = None;
        for instruction in binary.instructions() {
            let offset = instruction.offset as u64;
            match (instruction.op(), instruction.operands) {
                (Some(Op::Source), &[language, ..]) => source = SourceLanguage::from_u32(language),
                (Some(Op::EntryPoint), &[_, id, ..]) => drop(kernels.insert(id, instruction.string(2).0)),
                (Some(Op::Name), &[id, ..]) => drop(names.insert(id, instruction.string(1).0)),
                (Some(Op::Decorate), &[id, kind, ..]) if kind == Decoration::LinkageAttributes as u32 => {
                    names.insert(id, instruction.string(2).0);
                }
                (Some(Op::Function), &[_, id, ..]) => {
                    let name = kernels.get(&id).or(names.get(&id)).cloned().unwrap_or_else(|| format!("%{id}"));
                    let (range, is_kernel) = (offset..offset, kernels.contains_key(&id));
                    open = Some((
                        Body {
                            id,
                            name,
                            range,
                            entry: 0,
                            is_kernel,
                            is_wrapper: false,
                            has_moved: false,
                            callees: Vec::new(),
                        },
                        0,
                    ));
                }
                (Some(Op::FunctionEnd), _) => {
                    if let Some((mut body, length @ 1..)) = open.take() {
                        body.range.end = instruction.end() as u64;
                        body.is_wrapper = body.is_kernel && length == 2 && body.callees.len() == 1;
                        functions.push(body);
                    }
                }
                (op, operands) => {
                    if let Some((body, length)) = open.as_mut().filter(|_| binary.is_executable(&instruction)) {
                        body.entry = if *length == 0 { offset } else { body.entry };
                        body.callees.extend(operands.get(2).filter(|_| op == Some(Op::FunctionCall)));
                        *length += 1;
                    }
                }
            }
        }
        let language = match source {
            _ if kernels.values().any(|name| name.starts_with("__omp_offloading")) => Language::OpenMp,
            Some(SourceLanguage::OpenCL_CPP | SourceLanguage::SYCL)
                if kernels.values().any(|name| name.starts_with("_Z")) =>
            {
                Language::Sycl
            }
            _ => Language::OpenCl,
        };
        let by_id = functions.iter().enumerate().map(|(index, body)| (body.id, index)).collect();
        let mut layout = Self { functions, symbols: SymbolTable::default(), language, by_id };
        layout.name_kernels();
        layout
    }

    /// What a wrapper calls may have no name of its own.
    fn name_kernels(&mut self) {
        for index in 0..self.functions.len() {
            let Body { name, callees, is_wrapper: true, .. } = &self.functions[index] else { continue };
            if let Some(callee) =
                self.index_of(callees[0]).filter(|&callee| self.functions[callee].name.starts_with('%'))
            {
                self.functions[callee].name = name.clone();
            }
        }
        let bodies: HashSet<String> = self
            .functions
            .iter()
            .filter_map(|body| Some(body.name.strip_prefix(names::KERNEL_BODY_PREFIX)?.to_owned()))
            .collect();
        self.functions.iter_mut().for_each(|body| body.has_moved = bodies.contains(&body.name));
        let symbols = self.functions.iter().map(|body| Symbol {
            name: body.name.as_str().into(),
            range: body.range.clone(),
            kind: if body.is_wrapper || body.has_moved { SymbolKind::Trampoline } else { SymbolKind::Function },
        });
        self.symbols = SymbolTable::new(symbols.collect());
    }

    pub fn index_of(&self, id: u32) -> Option<usize> {
        self.by_id.get(&id).copied()
    }

    pub fn index_at(&self, address: u64) -> Option<usize> {
        let index = self.functions.partition_point(|body| body.range.end <= address);
        self.functions.get(index).filter(|body| body.range.contains(&address)).map(|_| index)
    }

    /// The functions that belong to every kernel that can be running `function`.
    pub fn always_beside(&self, function: usize) -> HashSet<usize> {
        let kernels = (0..self.functions.len()).filter(|&index| self.functions[index].is_kernel);
        let reaching = kernels.map(|kernel| self.reached_from(kernel)).filter(|reached| reached.contains(&function));
        reaching.reduce(|common, reached| &common & &reached).unwrap_or_else(|| HashSet::from([function]))
    }

    fn reached_from(&self, kernel: usize) -> HashSet<usize> {
        let (mut reached, mut waiting) = (HashSet::from([kernel]), vec![kernel]);
        while let Some(caller) = waiting.pop() {
            let callees = self.functions[caller].callees.iter().filter_map(|&id| self.index_of(id));
            waiting.extend(callees.filter(|&callee| reached.insert(callee)));
        }
        reached
    }
}
