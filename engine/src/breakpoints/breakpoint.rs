//! One breakpoint, and the addresses that it is bound to.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use lanescope_eval::{Expression, Site};
use lanescope_symbols::{DebugLevel, Module, SourceFrame, SourceLocation};
use lanescope_target::{Dim3, ModuleId, Pc};

use super::ledger::Tally;
use super::rules::{Flaw, Rules};
use super::trap::Owner;
use super::{Binding, BreakpointId, BreakpointRequest, BreakpointStatus, Group, Location};
use crate::debuggee::Debuggee;
use crate::sources::{self, Sources};
use crate::{Side, Source, SourcePoint};

pub struct Breakpoint {
    pub id: BreakpointId,
    pub group: Group,
    pub request: BreakpointRequest,
    pub awaited: Option<Dim3>,
    rules: Result<Rules<Expression>, Flaw>,
    pub places: Vec<Place>,
    pub tally: Arc<Tally>,
    pub clues: Clues,
}

pub struct Place {
    pub side: Side,
    pub module: ModuleId,
    pub pc: Pc,
    /// For a line breakpoint, the line that it really is on, in the user's numbering.
    line: Option<u32>,
    pub owner: Arc<Owner>,
    /// Why the back end would not plant it.
    pub refusal: Option<String>,
}

/// What this run has shown about the breakpoint. It outlasts the modules, to explain one that never fired.
#[derive(Default)]
pub struct Clues {
    pub bound_on: BTreeSet<Side>,
    /// The first device function that it was bound in.
    pub kernel: Option<Arc<str>>,
    pub file_has_code: bool,
    pub has_lines_only: bool,
    /// A file of the same name at another path.
    pub namesake: Option<PathBuf>,
}

impl Breakpoint {
    pub fn new(id: BreakpointId, group: Group, request: BreakpointRequest, awaited: Option<Dim3>) -> Self {
        let rules = Rules::parse(&request.condition, &request.hit_condition, &request.log_message);
        Self { id, group, request, awaited, rules, places: Vec::new(), tally: Arc::default(), clues: Clues::default() }
    }

    pub fn reset(&mut self) {
        (self.places, self.tally, self.clues) = Default::default();
    }

    pub fn bind<'a>(
        &mut self,
        new_modules: impl Iterator<Item = (Side, &'a Arc<Module>)>,
        debuggee: &Debuggee,
        sources: &Sources,
    ) {
        // A name that was unknown may be in the new code.
        for index in 0..self.places.len() {
            let Place { side, pc, ref owner, .. } = self.places[index];
            if owner.rules.is_err() && self.rules.is_ok() {
                self.places[index].owner = self.owner(debuggee, side, pc, owner.inline_depth, owner.location.clone());
            }
        }
        match self.request.location.clone() {
            Location::Line(source, line) => self.bind_line(&source, line, new_modules, debuggee, sources),
            Location::Function(name) => {
                for (side, module) in new_modules {
                    module
                        .function_entries(name.trim())
                        .into_iter()
                        .for_each(|pc| self.add(debuggee, side, module, pc, None));
                }
            }
            Location::Instruction(pc) => {
                for (side, module) in new_modules.filter(|(_, module)| module.contains(pc)) {
                    self.add(debuggee, side, module, pc, None);
                }
            }
        }
    }

    fn bind_line<'a>(
        &mut self,
        source: &Source,
        line: u32,
        new_modules: impl Iterator<Item = (Side, &'a Arc<Module>)>,
        debuggee: &Debuggee,
        sources: &Sources,
    ) {
        let spellings_in = sources.matcher(source);
        for (side, module) in new_modules {
            let spellings = spellings_in(module);
            if let (Source::File(file), true, None) = (source, spellings.is_empty(), &self.clues.namesake) {
                self.clues.namesake = sources.namesake(module, file).map(|path| path.to_path_buf());
            }
            for spelling in spellings {
                let Some(debug_line) = spelling.debug_line(line) else { continue };
                self.clues.file_has_code = true;
                self.clues.has_lines_only |= module.debug_level() == DebugLevel::Lines;
                for found in module.resolve_line(&spelling.path, debug_line) {
                    let Some(user_line) = spelling.user_line(found.line) else { continue };
                    if side == Side::Gpu || !slides_out_of_block(source, line, user_line) {
                        self.add(debuggee, side, module, found.pc, Some((user_line, found.line)));
                    }
                }
            }
        }
        // A place on a later line only stands in until code for a nearer one loads.
        let nearest = self.places.iter().map(|place| place.line).min().flatten();
        self.places.retain(|place| place.line == nearest);
    }

    /// `lines` is the line in the user's numbering and in that of the debug info.
    fn add(&mut self, debuggee: &Debuggee, side: Side, module: &Module, pc: Pc, lines: Option<(u32, u32)>) {
        let is_on_right_side = match self.group {
            Group::Entry | Group::Throw | Group::Device => side == Side::Host,
            Group::RunTo => side == Side::Gpu,
            _ => true,
        };
        if !is_on_right_side || self.places.iter().any(|place| (place.side, place.pc) == (side, pc)) {
            return;
        }
        let frames = module.frames_at(pc);
        let is_the_line = |location: &SourceLocation| lines.is_some_and(|(_, line)| line == location.line);
        let is_meant = |frame: &SourceFrame| match &self.request.location {
            Location::Function(name) => frame.is_named(name.trim()),
            _ => frame.location.as_ref().is_some_and(is_the_line),
        };
        let inline_depth = if frames.len() > 1 { frames.iter().position(is_meant).unwrap_or(0) } else { 0 };
        if side == Side::Gpu && self.clues.kernel.is_none() {
            self.clues.kernel = frames.get(inline_depth).map(|frame| frame.function.clone());
        }
        let location = frames.into_iter().nth(inline_depth).and_then(|frame| frame.location);
        let owner = self.owner(debuggee, side, pc, inline_depth, location);
        self.clues.bound_on.insert(side);
        self.places.push(Place {
            side,
            module: module.id(),
            pc,
            line: lines.map(|(line, _)| line),
            owner,
            refusal: None,
        });
    }

    fn owner(
        &self,
        debuggee: &Debuggee,
        side: Side,
        pc: Pc,
        inline_depth: usize,
        location: Option<SourceLocation>,
    ) -> Arc<Owner> {
        let site = Site { modules: &debuggee.modules[side], pc, inline_depth, on_gpu: side == Side::Gpu };
        let rules = self.rules.as_ref().map_err(Flaw::clone).and_then(|rules| rules.check(&site));
        Arc::new(Owner { id: self.id, inline_depth, location, rules, awaited: self.awaited, tally: self.tally.clone() })
    }

    pub fn status(&self, sources: &Sources) -> BreakpointStatus {
        let place = self.places.iter().find(|place| place.side == Side::Gpu).or(self.places.first());
        let point = match &self.request.location {
            Location::Line(source, line) => {
                let line = place.and_then(|place| place.line).unwrap_or(*line);
                Some(SourcePoint { source: source.clone(), line, column: 0 })
            }
            _ => place.and_then(|place| place.owner.location.as_ref()).map(|location| sources.present(location)),
        };
        let binding = match (self.problem(), place) {
            (Some(problem), _) => Binding::Failed(problem),
            (None, Some(place)) => Binding::Bound(place.pc),
            (None, None) => Binding::Pending(self.awaits()),
        };
        BreakpointStatus { id: self.id, point, binding }
    }

    /// What is wrong at every one of its places. One good place is enough, as a template's instances differ.
    pub fn problem(&self) -> Option<String> {
        if let Err(flaw) = &self.rules {
            return Some(flaw.message.clone());
        }
        if self.places.iter().any(|place| place.refusal.is_none() && place.owner.rules.is_ok()) {
            return None;
        }
        self.places.iter().rev().find_map(|place| {
            let flaw = place.owner.rules.as_ref().err().filter(|flaw| !flaw.is_for_other_side);
            place.refusal.clone().or(flaw.map(|flaw| flaw.message.clone()))
        })
    }

    fn awaits(&self) -> String {
        match (&self.request.location, &self.clues.namesake) {
            (Location::Function(_), _) => "Waiting for a library or kernel that has this function.".to_owned(),
            (Location::Instruction(_), _) => "Waiting for code to be loaded at this address.".to_owned(),
            _ if self.clues.file_has_code => "No code that is loaded so far is on this line.".to_owned(),
            (_, Some(other)) => {
                format!("The program was built from {}. If that is this file, set `sourceMap`.", other.display())
            }
            _ => "Waiting for a library or kernel that was built from this file with -g.".to_owned(),
        }
    }
}

/// Whether a brace closes between two lines. A kernel in a string or behind a macro has no host code, and a breakpoint
/// in it must not move on to the host code that follows it.
fn slides_out_of_block(source: &Source, from: u32, to: u32) -> bool {
    let Source::File(file) = source else { return false };
    let text = if to > from { sources::read(file) } else { None };
    let passed = text.iter().flat_map(|text| text.lines()).take(to as usize - 1).skip(from.saturating_sub(1) as usize);
    let mut depth = 0;
    passed.flat_map(str::chars).any(|character| {
        depth += i64::from(character == '{') - i64::from(character == '}');
        depth < 0
    })
}
