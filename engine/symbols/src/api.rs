#![allow(unused)]
use std::{ops::*, path::Path, sync::Arc};
use lanescope_target::*;
use crate::*;
#[derive(Debug, thiserror::Error)]
pub enum Error { #[error("x")] X }
pub struct Module;
impl Module {
    pub fn load(image: &Image) -> std::result::Result<Self, Error> { Err(Error::X) }
    pub fn id(&self) -> ModuleId { unimplemented!() }
    pub fn name(&self) -> &str { unimplemented!() }
    pub fn path(&self) -> Option<&Path> { unimplemented!() }
    pub fn range(&self) -> Range<Pc> { unimplemented!() }
    pub fn contains(&self, pc: Pc) -> bool { unimplemented!() }
    pub fn debug_level(&self) -> DebugLevel { unimplemented!() }
    pub fn optimized(&self, pc: Pc) -> bool { unimplemented!() }
    pub fn language(&self, pc: Pc) -> Language { unimplemented!() }
    pub fn take_warnings(&self) -> Vec<String> { unimplemented!() }
    pub fn source_files(&self) -> &[Arc<Path>] { unimplemented!() }
    pub fn frames_at(&self, pc: Pc) -> Vec<SourceFrame> { unimplemented!() }
    pub fn line_span(&self, pc: Pc) -> Option<LineSpan> { unimplemented!() }
    pub fn resolve_line(&self, file: &Path, line: u32) -> Vec<LineMatch> { unimplemented!() }
    pub fn lines_with_code(&self, file: &Path, lines: RangeInclusive<u32>) -> Vec<(u32, u32)> { unimplemented!() }
    pub fn function_entries(&self, name: &str) -> Vec<Pc> { unimplemented!() }
    pub fn function_at(&self, pc: Pc) -> Option<FunctionInfo> { unimplemented!() }
    pub fn symbol_at(&self, address: u64) -> Option<(Arc<str>, u64)> { unimplemented!() }
    pub fn locals(&self, pc: Pc, inline_depth: usize) -> Vec<Variable> { unimplemented!() }
    pub fn shared_variables(&self, pc: Pc) -> Vec<Variable> { unimplemented!() }
    pub fn global(&self, name: &str, from: Option<Pc>) -> Option<Variable> { unimplemented!() }
    pub fn enumerator(&self, name: &str, from: Option<Pc>) -> Option<(Type, i128)> { unimplemented!() }
    pub fn find_type(&self, name: &str, from: Option<Pc>) -> Option<Type> { unimplemented!() }
    pub fn function(&self, name: &str, from: Option<Pc>) -> Option<(Type, Pc)> { unimplemented!() }
    pub fn names_with_prefix(&self, prefix: &str, limit: usize) -> Vec<String> { unimplemented!() }
}
#[derive(Clone, Debug)]
pub struct Frame { pub pc: Pc, pub lookup_pc: Pc, pub cfa: Option<u64>, pub is_signal_trampoline: bool, saved: () }
impl Frame {
    pub fn innermost(pc: Pc) -> Self { Self { pc, lookup_pc: pc, cfa: None, is_signal_trampoline: false, saved: () } }
    pub fn register_place(&self, register: Register) -> Place { Place::Register { register, offset: 0 } }
    pub fn read_register(&self, state: &dyn Inspect, wave: WaveId, lanes: LaneMask, register: Register) -> Column { state.read_register(wave, lanes, register) }
}
pub fn unwind(modules: &[Arc<Module>], state: &dyn Inspect, wave: &Wave, limit: usize) -> Vec<Frame> { unimplemented!() }
pub fn frames_of(modules: &[Arc<Module>], state: &dyn Inspect, wave: &Wave, stack: &CallStack) -> Vec<Frame> { unimplemented!() }
