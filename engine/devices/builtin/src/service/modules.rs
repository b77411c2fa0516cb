//! What the OpenCL API needs to know about SPIR-V modules, and the GPU does not.

use std::collections::{HashMap, HashSet};

use lanescope_link::{Constant, Signature, Unit};
use lanescope_simt::{Linked, ProgramSource};
use lanescope_spirv::{Binary, Op};
use lanescope_target::SourceText;
use spirv::{Decoration, LinkageType};

use crate::compiler::fingerprint;

pub struct Prepared {
    pub linked: Linked,
    pub spellings: Spellings,
}

pub fn prepare(units: Vec<Unit>) -> Result<Prepared, String> {
    let mut spellings = Spellings::default();
    let mut linkage = Linkage::default();
    let mut source = ProgramSource { name: name_of(&units), ..ProgramSource::default() };
    for unit in units {
        let binary = parse(&unit.spirv)?;
        spellings.read(&binary);
        linkage.read(&binary, !unit.sources.is_empty());
        source.modules.push(unit.spirv);
        source.specializations.extend(unit.specializations);
        source
            .sources
            .extend(unit.sources.into_iter().map(|file| SourceText { path: file.path.into(), text: file.text.into() }));
    }
    if let Some(name) = linkage.needed.iter().find(|name| !linkage.defined.contains(*name)) {
        return Err(format!("`{name}` is used, but defined nowhere in the program"));
    }
    Ok(Prepared { linked: Linked::new(source).map_err(|error| error.to_string())?, spellings })
}

fn parse(spirv: &[u8]) -> Result<Binary, String> {
    Binary::parse(spirv).map_err(|error| error.to_string())
}

fn name_of(units: &[Unit]) -> String {
    match units.first() {
        Some(Unit { sources, .. }) if !sources.is_empty() => sources[0].path.clone(),
        first => format!("kernels-{}.spv", fingerprint(first.map(|unit| unit.spirv.as_slice()))),
    }
}

#[derive(Default)]
struct Linkage {
    defined: HashSet<String>,
    needed: Vec<String>,
}

impl Linkage {
    /// Only what the user's source imports has to exist at once. Runtimes import much that is never called.
    fn read(&mut self, binary: &Binary, from_source: bool) {
        for instruction in binary.instructions().filter(|instruction| instruction.op() == Some(Op::Decorate)) {
            if instruction.operands.get(1) != Some(&(Decoration::LinkageAttributes as u32)) {
                continue;
            }
            let (name, kind) = instruction.string(2);
            let built_in = name == "printf" || ["_Z", "__", "llvm."].iter().any(|prefix| name.starts_with(prefix));
            if kind != [LinkageType::Import as u32] {
                self.defined.insert(name);
            } else if from_source && !built_in {
                self.needed.push(name);
            }
        }
    }
}

/// How the source spelled each kernel's parameters. The translator leaves them in strings such as
/// `kernel_arg_type.scale.float*,int,`.
#[derive(Default)]
pub struct Spellings(Vec<String>);

impl Spellings {
    fn read(&mut self, binary: &Binary) {
        let strings = binary.instructions().filter(|instruction| instruction.op() == Some(Op::String));
        self.0.extend(strings.map(|string| string.string(1).0).filter(|text| text.starts_with("kernel_arg_type")));
    }

    /// Empty unless there is one item for each parameter, which a comma in a template's name would spoil.
    fn list(&self, subject: &str, kernel: &Signature) -> Vec<&str> {
        let prefix = format!("{subject}.{}.", kernel.name);
        let items =
            self.0.iter().find_map(|text| text.strip_prefix(&prefix)).map(|list| list.split_terminator(',').collect());
        items.filter(|items: &Vec<_>| items.len() == kernel.parameters.len()).unwrap_or_default()
    }

    pub fn complete(&self, mut kernel: Signature) -> Signature {
        let (types, qualifiers) = (self.list("kernel_arg_type", &kernel), self.list("kernel_arg_type_qual", &kernel));
        for (index, parameter) in kernel.parameters.iter_mut().enumerate() {
            parameter.type_name = types.get(index).map(ToString::to_string);
            parameter.qualifiers = qualifiers.get(index).map(ToString::to_string);
        }
        kernel
    }
}

/// The specialisation constants that the program can set.
pub fn constants(spirv: &[u8]) -> Result<Vec<Constant>, String> {
    let (mut ids, mut sizes, mut constants) = (HashMap::new(), HashMap::new(), Vec::new());
    for instruction in parse(spirv)?.instructions() {
        match (instruction.op(), instruction.operands) {
            (Some(Op::Decorate), &[target, decoration, id]) if decoration == Decoration::SpecId as u32 => {
                ids.insert(target, id);
            }
            (Some(Op::TypeBool), &[result]) => {
                sizes.insert(result, 1);
            }
            (Some(Op::TypeInt | Op::TypeFloat), &[result, bits, ..]) => {
                sizes.insert(result, bits as usize / 8);
            }
            (Some(Op::SpecConstant | Op::SpecConstantTrue | Op::SpecConstantFalse), [kind, result, ..]) => {
                constants.extend(ids.get(result).zip(sizes.get(kind)).map(|(&id, &size)| Constant { id, size }));
            }
            _ => {}
        }
    }
    Ok(constants)
}
