//! What one process has on the GPU. No lock is held while a load or a launch waits.

use std::collections::{HashMap, HashSet};
use std::os::fd::OwnedFd;
use std::sync::Arc;

use lanescope_link::{
    Allocate, FindVariable, Free, Launch, Link, LinkCodeObject, LinkedProgram, Load, LoadCodeObject, Move, Outcome,
    Placement, ProgramId, Reply, ShareArena, Span, Transfer, Unload,
};
use lanescope_simt::{self as simt, Buffer, CodeObject, LoadedObject, Program, SharedBytes};
use lanescope_target::Pc;
use parking_lot::Mutex;

use super::arena::Arena;
use super::{Service, bundles, modules};
use crate::Report;

const MAX_FRAMES: usize = 128;

pub struct Client {
    service: Arc<Service>,
    pid: u32,
    holdings: Mutex<Holdings>,
}

#[derive(Default)]
struct Holdings {
    arenas: Vec<Arena>,
    buffers: HashSet<u64>,
    /// Those that the user has been told of.
    caveats: HashSet<String>,
    links: u64,
    linked: HashMap<ProgramId, modules::Prepared>,
    loaded: HashMap<ProgramId, Arc<Program>>,
    linked_objects: HashMap<ProgramId, CodeObject>,
    /// Their programs are among the loaded ones.
    objects: HashMap<ProgramId, Arc<LoadedObject>>,
}

impl Holdings {
    fn bytes(&self, span: Span) -> Result<SharedBytes, String> {
        let found = self.arenas.iter().find_map(|arena| arena.bytes(span));
        found.ok_or_else(|| format!("{:#x} is not in memory that the GPU shares", span.address))
    }
}

fn stack(addresses: Vec<u64>) -> Vec<Pc> {
    addresses.iter().take(MAX_FRAMES).copied().map(Pc).collect()
}

impl Client {
    pub fn new(service: Arc<Service>, pid: u32) -> Self {
        Self { service, pid, holdings: Mutex::default() }
    }

    /// Takes everything off the GPU, as the process has ended.
    pub fn release(&self) {
        let holdings = std::mem::take(&mut *self.holdings.lock());
        holdings.loaded.values().for_each(|program| self.service.gpu.unload(program));
        holdings.buffers.iter().for_each(|&address| self.service.gpu.unregister(address));
    }

    pub fn share_arena(&self, ShareArena(span): ShareArena, file: Option<OwnedFd>) -> Reply<ShareArena> {
        let arena = self.service.addresses.map(span, file.ok_or("an arena came without its file")?);
        let Some(arena) = arena.map_err(|error| format!("lanescope cannot map the memory: {error}"))? else {
            return Ok(Placement::Taken);
        };
        self.holdings.lock().arenas.push(arena);
        Ok(Placement::Accepted)
    }

    pub fn allocate(&self, call: Allocate) -> Reply<Allocate> {
        let mut holdings = self.holdings.lock();
        let buffer = Buffer {
            bytes: holdings.bytes(call.span)?,
            read_only: call.read_only,
            stack: stack(call.stack),
            label: None,
        };
        self.service.gpu.register(buffer).map_err(|error| error.to_string())?;
        holdings.buffers.insert(call.span.address);
        Ok(())
    }

    pub fn free(&self, Free { address, stack: callers }: Free) -> Reply<Free> {
        self.holdings.lock().buffers.take(&address).ok_or("there is no such allocation")?;
        self.service.gpu.free(address, stack(callers));
        Ok(())
    }

    pub fn note_transfer(&self, Transfer { call, moves, stack: callers }: Transfer) -> Reply<Transfer> {
        let stack = stack(callers);
        for Move { to, from, size } in moves {
            self.service.gpu.note_transfer(simt::Transfer { call: call.clone(), to, from, size, stack: stack.clone() });
        }
        Ok(())
    }

    pub fn link(&self, Link(units): Link) -> Reply<Link> {
        let prepared = modules::prepare(units)?;
        let mut holdings = self.holdings.lock();
        holdings.links += 1;
        let answer = LinkedProgram { id: ProgramId(holdings.links), variables_size: prepared.linked.variables_size() };
        holdings.linked.insert(answer.id, prepared);
        Ok(answer)
    }

    pub fn load(&self, call: Load) -> Reply<Load> {
        let prepared = self.holdings.lock().linked.remove(&call.program).ok_or("the program is not linked")?;
        let variables = call.variables.map(|span| self.holdings.lock().bytes(span)).transpose()?;
        let program = self.service.gpu.load(prepared.linked, variables).map_err(|error| error.to_string())?;
        let signatures = program.kernels().iter().map(|kernel| prepared.spellings.complete(kernel.clone())).collect();
        self.holdings.lock().loaded.insert(call.program, program);
        Ok(signatures)
    }

    pub fn link_code_object(&self, call: LinkCodeObject) -> Reply<LinkCodeObject> {
        let file = match bundles::choose(&call.bundle)? {
            Ok(file) => file,
            Err(held) => return Ok(Err(held)),
        };
        let object =
            CodeObject::parse(format!("{} (GPU code)", call.name), file.into()).map_err(|error| error.to_string())?;
        let mut holdings = self.holdings.lock();
        holdings.links += 1;
        let answer = LinkedProgram { id: ProgramId(holdings.links), variables_size: object.size() };
        holdings.linked_objects.insert(answer.id, object);
        Ok(Ok(answer))
    }

    pub fn load_code_object(&self, call: LoadCodeObject) -> Reply<LoadCodeObject> {
        let object =
            self.holdings.lock().linked_objects.remove(&call.program).ok_or("the code object is not linked")?;
        let memory = self.holdings.lock().bytes(call.memory)?;
        let object = object.load(&self.service.gpu, &memory).map_err(|error| error.to_string())?;
        let (kernels, mut holdings) = (object.kernels().cloned().collect(), self.holdings.lock());
        holdings.loaded.insert(call.program, object.program.clone());
        holdings.objects.insert(call.program, Arc::new(object));
        Ok(kernels)
    }

    pub fn unload(&self, Unload(id): Unload) -> Reply<Unload> {
        self.holdings.lock().linked_objects.remove(&id);
        self.holdings.lock().objects.remove(&id);
        self.holdings.lock().linked.remove(&id);
        let program = self.holdings.lock().loaded.remove(&id);
        program.iter().for_each(|program| self.service.gpu.unload(program));
        Ok(())
    }

    pub fn find_variable(&self, call: FindVariable) -> Reply<FindVariable> {
        Ok(self.program(call.program)?.variable(&call.name).map(|(address, size)| Span { address, size }))
    }

    pub fn launch(&self, call: Launch) -> Reply<Launch> {
        let launch = simt::Launch {
            program: self.program(call.program)?,
            kernel: call.kernel,
            arguments: call.arguments,
            dimensions: call.dimensions,
            global_size: call.global_size.into(),
            global_offset: call.global_offset.into(),
            group_size: call.group_size.into(),
            stack: stack(call.stack),
        };
        let (gpu, object) = (&self.service.gpu, self.holdings.lock().objects.get(&call.program).cloned());
        let outcome = match object {
            Some(object) => object.launch(gpu, launch),
            None => gpu.launch(launch),
        };
        let outcome = outcome.map_err(|error| error.to_string())?;
        if let Some(text) = outcome.caveat.filter(|text| self.holdings.lock().caveats.insert(text.clone())) {
            (self.service.report)(Report::Notice(text));
        }
        let error_name = outcome.failure.as_ref().map(|failure| failure.finding.error_name.clone());
        for failure in outcome.findings.into_iter().chain(outcome.failure) {
            (self.service.report)(Report::Failure { failure, pid: self.pid });
        }
        Ok(Outcome { output: outcome.output, error_name })
    }

    fn program(&self, id: ProgramId) -> Result<Arc<Program>, String> {
        Ok(self.holdings.lock().loaded.get(&id).ok_or("the program is not loaded")?.clone())
    }
}

impl Drop for Client {
    /// A call that was under way when the process ended may have added more.
    fn drop(&mut self) {
        self.release();
    }
}
