//! An index of one module's declarations.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use lanescope_spirv::{Binary, Instruction, Op};
use lanescope_target::Pc;
use spirv::{AddressingModel, Decoration, ExecutionMode, ExecutionModel, LinkageType, StorageClass};

use super::constants::Evaluator;
use super::program::LoadError;
use super::types::{Kind, Type};

/// More decorations than this on one id are ignored.
const MAX_DECORATIONS: usize = 64;

/// The number that `HostAccessINTEL` had before it was registered, which icpx still writes.
const DRAFT_HOST_ACCESS: u32 = 6147;

pub struct Module {
    pub binary: Binary,
    pub bytes: Arc<[u8]>,
    /// Added to an offset it gives a [`Pc`], and added to an id a register.
    pub base: u64,
    pub entries: Vec<Entry>,
    /// The ids of the variables outside functions, in order.
    pub variables: Vec<u32>,
    /// The ids of the functions that pointers may point to.
    pub pointed_to: Vec<u32>,
    /// The bytes that each function spans.
    pub functions: HashMap<u32, Range<usize>>,
    /// The address of each variable outside functions, once the program is placed.
    pub addresses: HashMap<u32, u64>,
    pub specializations: Arc<HashMap<u32, Vec<u8>>>,
    types: HashMap<u32, Arc<Type>>,
    /// The offsets of the constants and variables outside functions.
    globals: HashMap<u32, usize>,
    names: HashMap<u32, usize>,
    decorations: HashMap<u32, Vec<usize>>,
    modes: HashMap<(u32, u32), usize>,
    opencl_sets: Vec<u32>,
    /// The offsets at which a wave can stop, in order.
    stops: Vec<u32>,
}

pub struct Entry {
    pub name: String,
    pub function: u32,
}

impl Module {
    pub fn parse(bytes: Vec<u8>, base: u64, specializations: Arc<HashMap<u32, Vec<u8>>>) -> Result<Self, LoadError> {
        let binary = Binary::parse(&bytes)?;
        let mut module = Self {
            binary: binary.clone(),
            bytes: bytes.into(),
            base,
            specializations,
            entries: Vec::new(),
            variables: Vec::new(),
            pointed_to: Vec::new(),
            functions: HashMap::new(),
            addresses: HashMap::new(),
            types: HashMap::new(),
            globals: HashMap::new(),
            names: HashMap::new(),
            decorations: HashMap::new(),
            modes: HashMap::new(),
            opencl_sets: Vec::new(),
            stops: Vec::new(),
        };
        let mut function = None;
        for instruction in binary.instructions() {
            match (instruction.op(), instruction.operands, function) {
                (Some(Op::Function), &[_, id, ..], None) => function = Some((id, instruction.offset)),
                (Some(Op::FunctionEnd), _, Some((id, start))) => {
                    module.functions.insert(id, start..instruction.end());
                    function = None;
                }
                (_, _, Some(_)) if binary.is_executable(&instruction) => module.stops.push(instruction.offset as u32),
                (Some(Op::MemoryModel), &[model, ..], None) if model != AddressingModel::Physical64 as u32 => {
                    return Err(LoadError::AddressingModel);
                }
                (Some(op), _, None) => module.declare(op, &instruction),
                _ => {}
            }
        }
        function.map_or(Ok(module), |(_, start)| Err(lanescope_spirv::Error::Damaged(start).into()))
    }

    fn declare(&mut self, op: Op, instruction: &Instruction<'_>) {
        let offset = instruction.offset;
        match (op, instruction.operands) {
            (Op::ExtInstImport, &[id, ..]) if instruction.string(1).0 == "OpenCL.std" => self.opencl_sets.push(id),
            (Op::EntryPoint, &[model, function, ..]) if model == ExecutionModel::Kernel as u32 => {
                self.entries.push(Entry { name: instruction.string(2).0, function });
            }
            (Op::ExecutionMode, &[function, mode, ..]) => drop(self.modes.insert((function, mode), offset)),
            (Op::Name, &[id, ..]) => drop(self.names.insert(id, offset)),
            (Op::Decorate, &[id, _, ..]) => self.decorate(id, &[offset]),
            (Op::GroupDecorate, [group, targets @ ..]) => {
                let offsets = self.decorations.get(group).cloned().unwrap_or_default();
                targets.iter().for_each(|&target| self.decorate(target, &offsets));
            }
            (Op::ExtInst | Op::Line | Op::Source | Op::SourceContinued | Op::String | Op::Capability, _) => {}
            (_, &[id, ref operands @ ..]) if let Some(ty) = self.parse_type(op, id, operands) => {
                self.types.insert(id, Arc::new(ty));
            }
            (_, &[ty, id, ..]) if declares_value(op) && self.types.contains_key(&ty) => {
                if self.globals.insert(id, offset).is_none() && op == Op::Variable {
                    self.variables.push(id);
                }
                self.pointed_to.extend(instruction.operands.get(2).filter(|_| op == Op::ConstantFunctionPointerINTEL));
            }
            _ => {}
        }
    }

    fn decorate(&mut self, id: u32, offsets: &[usize]) {
        let known = self.decorations.entry(id).or_default();
        known.extend(offsets.iter().take(MAX_DECORATIONS - known.len()));
    }

    fn parse_type(&self, op: Op, id: u32, operands: &[u32]) -> Option<Type> {
        let pointer = |class, pointee| Type::simple(Kind::Pointer { class: StorageClass::from_u32(class), pointee });
        match (op, operands) {
            (Op::TypeVoid | Op::TypeOpaque | Op::TypeFunction, _) => Type::simple(Kind::Void),
            (Op::TypeBool, _) => Type::simple(Kind::Bool),
            (Op::TypeInt, &[bits, ..]) => Type::simple(Kind::Int(bits)),
            (Op::TypeFloat, &[bits]) => Type::simple(Kind::Float(bits)),
            (Op::TypePointer, &[class, pointee]) => pointer(class, pointee),
            (Op::TypeForwardPointer, &[class]) => pointer(class, 0),
            (Op::TypeVector, &[element, count]) => Type::vector(self.ty(element)?.clone(), count),
            (Op::TypeArray, &[element, count]) => Type::array(self.ty(element)?.clone(), self.integer(count)?),
            (Op::TypeRuntimeArray, &[element]) => Type::array(self.ty(element)?.clone(), 0),
            (Op::TypeStruct, members) => Type::structure(
                members.iter().map(|&member| self.ty(member).cloned()).collect::<Option<_>>()?,
                self.decoration(id, Decoration::CPacked).is_some(),
            ),
            (Op::TypeEvent | Op::TypeDeviceEvent | Op::TypeQueue | Op::TypeReserveId | Op::TypePipe, _)
            | (Op::TypeImage | Op::TypeSampler | Op::TypeSampledImage, _) => Type::simple(Kind::Handle),
            _ => None,
        }
    }

    pub fn ty(&self, id: u32) -> Option<&Arc<Type>> {
        self.types.get(&id)
    }

    pub fn pointee(&self, pointer: &Type) -> Option<&Arc<Type>> {
        match pointer.kind {
            Kind::Pointer { pointee, .. } => self.ty(pointee),
            _ => None,
        }
    }

    /// The declaration and type of a constant, or of a variable outside functions.
    pub fn global(&self, id: u32) -> Option<(Instruction<'_>, &Arc<Type>)> {
        let instruction = self.binary.instruction_at(*self.globals.get(&id)?)?;
        Some((instruction, self.ty(*instruction.operands.first()?)?))
    }

    /// The value of a scalar constant.
    pub fn integer(&self, id: u32) -> Option<u64> {
        Evaluator::new(self).word(id)
    }

    /// The literals of each decoration of this kind on `id`.
    pub fn decorations(&self, id: u32, decoration: Decoration) -> impl Iterator<Item = Instruction<'_>> {
        self.decorations_numbered(id, decoration as u32)
    }

    fn decorations_numbered(&self, id: u32, number: u32) -> impl Iterator<Item = Instruction<'_>> {
        let offsets = self.decorations.get(&id).into_iter().flatten();
        offsets.filter_map(move |&offset| {
            let instruction = self.binary.instruction_at(offset)?;
            let [_, kind, operands @ ..] = instruction.operands else { return None };
            (*kind == number).then_some(Instruction { operands, ..instruction })
        })
    }

    /// The name by which the host asks for a variable, if it has one of its own.
    pub fn host_name(&self, id: u32) -> Option<String> {
        let mut found =
            self.decorations(id, Decoration::HostAccessINTEL).chain(self.decorations_numbered(id, DRAFT_HOST_ACCESS));
        found.next().map(|decoration| decoration.string(1).0)
    }

    /// What a pointer to the function holds.
    pub fn function_address(&self, id: u32) -> Option<u64> {
        Some(self.base + self.functions.get(&id)?.start as u64)
    }

    /// The functions that a call through a pointer with this many arguments may reach.
    pub fn indirect_callees(&self, arguments: usize) -> impl Iterator<Item = u32> {
        let parameters = |id| self.body(id).take_while(|instruction| instruction.op() != Some(Op::Label));
        self.pointed_to.iter().copied().filter(move |&id| {
            parameters(id).filter(|instruction| instruction.op() == Some(Op::FunctionParameter)).count() == arguments
        })
    }

    pub fn decoration(&self, id: u32, decoration: Decoration) -> Option<&[u32]> {
        self.decorations(id, decoration).next().map(|found| found.operands)
    }

    /// The linkage name of `id`, and whether it is imported.
    pub fn linkage(&self, id: u32) -> Option<(String, bool)> {
        let (name, rest) = self.decorations(id, Decoration::LinkageAttributes).next()?.string(0);
        Some((name, rest == [LinkageType::Import as u32]))
    }

    /// May be empty.
    pub fn name(&self, id: u32) -> String {
        let named = || Some(self.binary.instruction_at(*self.names.get(&id)?)?.string(1).0);
        self.linkage(id).map(|(name, _)| name).or_else(named).unwrap_or_default()
    }

    pub fn mode(&self, function: u32, mode: ExecutionMode) -> Option<&[u32]> {
        self.binary.instruction_at(*self.modes.get(&(function, mode as u32))?)?.operands.get(2..)
    }

    pub fn is_opencl_std(&self, set: u32) -> bool {
        self.opencl_sets.contains(&set)
    }

    pub fn body(&self, function: u32) -> impl Iterator<Item = Instruction<'_>> {
        let Range { start, end } = self.functions.get(&function).cloned().unwrap_or_default();
        self.binary.instructions_from(start).take_while(move |instruction| instruction.offset < end)
    }

    pub fn pc(&self, instruction: &Instruction<'_>) -> Pc {
        Pc(self.base + instruction.offset as u64)
    }

    /// The offset or id in a code address or register, if it is this module's.
    pub fn relative(&self, absolute: u64) -> Option<u32> {
        absolute.checked_sub(self.base)?.try_into().ok()
    }

    pub fn can_stop_at(&self, pc: Pc) -> bool {
        self.relative(pc.0).is_some_and(|offset| self.stops.binary_search(&offset).is_ok())
    }

    /// The instructions at which a wave can stop.
    pub fn stops_in(&self, range: Range<Pc>) -> impl Iterator<Item = Instruction<'_>> {
        let first = self.stops.partition_point(|&offset| self.base + u64::from(offset) < range.start.0);
        let instructions = self.stops[first..].iter().filter_map(|&offset| self.binary.instruction_at(offset as usize));
        instructions.take_while(move |instruction| self.pc(instruction) < range.end)
    }

    pub fn next_stop(&self, from: Pc) -> Option<Pc> {
        self.stops_in(from..Pc(u64::MAX)).next().map(|instruction| self.pc(&instruction))
    }

    pub fn disassemble(&self, range: Range<Pc>) -> Vec<lanescope_target::Instruction> {
        let listed = self.stops_in(range).map(|instruction| {
            let bytes = self.bytes[instruction.offset..instruction.end()].to_vec();
            lanescope_target::Instruction { pc: self.pc(&instruction), bytes, text: self.text(&instruction) }
        });
        listed.collect()
    }

    pub fn text(&self, instruction: &Instruction<'_>) -> String {
        super::listing::text(instruction, |set| self.is_opencl_std(set))
    }
}

fn declares_value(op: Op) -> bool {
    (Op::ConstantTrue as u32..=Op::SpecConstantOp as u32).contains(&(op as u32))
        || matches!(op, Op::Variable | Op::Undef | Op::ConstantFunctionPointerINTEL)
}
