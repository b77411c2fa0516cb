//! Code objects: those that a program registers before `main`, and those that it loads itself.

use std::collections::HashMap;
use std::sync::Arc;

use lanescope_link::{CodeObjectKernel, FindVariable, LinkCodeObject, LoadCodeObject, ProgramId, Span, Unload, bundle};

use super::error::{Code, Result, answer};
use super::ffi::{self, In, Out};
use super::{memory, queue, runtime};
use crate::connection::{call, notify};
use crate::heap::Block;
use crate::lock::Lock;
use crate::os;

/// Their kernels need matrix instructions, or a part of the runtime that is not here.
const MATH_LIBRARIES: [&str; 7] =
    ["librocblas", "libhipblaslt", "librocfft", "librocsolver", "librocsparse", "libMIOpen", "librccl"];

#[derive(Default)]
pub struct Modules {
    made: u64,
    modules: HashMap<u64, Arc<Module>>,
    /// By the address of a host stub, or by a handle.
    functions: HashMap<u64, Symbol>,
    /// By the address of the host's placeholder.
    variables: HashMap<u64, Symbol>,
}

#[derive(Clone)]
struct Symbol {
    module: u64,
    name: String,
}

struct Module {
    /// The file that it came from.
    name: String,
    /// Where a registered bundle is. It is read when it is first needed, as most of a library's never are.
    bundle: u64,
    managed: Lock<Vec<(String, Block)>>,
    loaded: Lock<Option<Arc<Loaded>>>,
}

pub struct Loaded {
    pub id: ProgramId,
    pub kernels: Vec<CodeObjectKernel>,
    _memory: Block,
}

impl Loaded {
    fn new(name: &str, bundle: Vec<u8>) -> Result<Arc<Self>> {
        let invalid = |cause| Code::InvalidImage.because(format!("{name}: {cause}"));
        let linked = call(LinkCodeObject { name: name.to_owned(), bundle: bundle.into() }).map_err(invalid)?;
        let linked = linked.map_err(|held| {
            let held = if held.is_empty() { "no GPU".to_owned() } else { held.join(", ") };
            Code::NoBinaryForGpu.because(format!(
                "{name} holds code for {held}, and the built-in GPU runs gfx1200 and gfx1201. \
                 Build it with --offload-arch=gfx1201 as well"
            ))
        })?;
        let memory = Block::reserve(linked.variables_size, 0).map_err(|cause| Code::OutOfMemory.because(cause))?;
        let kernels = call(LoadCodeObject { program: linked.id, memory: memory.span }).map_err(invalid)?;
        Ok(Arc::new(Self { id: linked.id, kernels, _memory: memory }))
    }

    fn variable(&self, name: &str) -> Option<Span> {
        call(FindVariable { program: self.id, name: name.to_owned() }).ok().flatten()
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        // With the debugger gone there is nobody to tell.
        let _ = call(Unload(self.id));
    }
}

fn read_bundle(address: u64) -> Result<Vec<u8>> {
    let size = bundle::size(|offset, size| os::read_if_mapped(address.checked_add(offset)?, size));
    size.and_then(|size| os::read_if_mapped(address, size))
        .ok_or_else(|| Code::InvalidImage.because("it is no code object or bundle, or is damaged or too large"))
}

impl Module {
    fn load(&self) -> Result<Arc<Loaded>> {
        let mut slot = self.loaded.lock();
        if let Some(loaded) = &*slot {
            return Ok(loaded.clone());
        }
        let loaded = Loaded::new(&self.name, read_bundle(self.bundle)?)?;
        // Kernels reach a managed variable through a pointer of the same name.
        for (name, block) in self.managed.lock().iter() {
            if let Some(pointer) = loaded.variable(name).filter(|pointer| pointer.size == 8) {
                ffi::write(pointer.address, &block.span.address.to_le_bytes());
            }
        }
        Ok(slot.insert(loaded).clone())
    }

    fn variable(&self, name: &str) -> Result<Span> {
        let managed = self.managed.lock().iter().find(|(own, _)| own == name).map(|(_, block)| block.span);
        let found = managed.or(self.load()?.variable(name));
        found.ok_or_else(|| Code::NotFound.because(format!("{} has no variable `{name}`", self.name)))
    }
}

impl Modules {
    fn handle(&mut self) -> u64 {
        self.made += 1;
        self.made
    }
}

fn add(name: String, bundle: u64, loaded: Option<Arc<Loaded>>) -> u64 {
    let mut modules = runtime().modules.lock();
    let handle = modules.handle();
    modules
        .modules
        .insert(handle, Arc::new(Module { name, bundle, managed: Lock::default(), loaded: Lock::new(loaded) }));
    handle
}

fn find(handle: u64) -> Result<Arc<Module>> {
    let found = runtime().modules.lock().modules.get(&handle).cloned();
    found.ok_or_else(|| Code::InvalidHandle.because("the module is not loaded"))
}

/// Its kernels end first. Whether they failed is for the calls that follow to say.
fn remove(handle: u64) {
    let _ = queue::drain();
    let mut modules = runtime().modules.lock();
    modules.functions.retain(|_, symbol| symbol.module != handle);
    modules.variables.retain(|_, symbol| symbol.module != handle);
    modules.modules.remove(&handle);
}

fn kernel_of(Symbol { module, name }: &Symbol) -> Result<(Arc<Loaded>, usize)> {
    let module = find(*module)?;
    let loaded = module.load()?;
    let index = loaded.kernels.iter().position(|kernel| kernel.name == *name);
    Ok((loaded, index.ok_or_else(|| Code::NotFound.because(format!("{} has no kernel `{name}`", module.name)))?))
}

/// A kernel's code object and its place there, by its host stub or its handle.
pub fn kernel(function: u64) -> Result<(Arc<Loaded>, usize)> {
    let symbol = runtime().modules.lock().functions.get(&function).cloned();
    kernel_of(
        &symbol.ok_or_else(|| {
            Code::InvalidDeviceFunction.because(format!("{function:#x} is not a kernel of this process"))
        })?,
    )
}

pub fn variable(placeholder: u64) -> Result<Span> {
    let symbol = runtime().modules.lock().variables.get(&placeholder).cloned();
    let symbol =
        symbol.ok_or_else(|| Code::InvalidSymbol.because(format!("{placeholder:#x} is not a device variable")))?;
    find(symbol.module)?.variable(&symbol.name)
}

fn load(out: Out<u64>, name: String, bundle: Vec<u8>) -> Result {
    out.put(0)?;
    let loaded = Loaded::new(&name, bundle)?;
    out.put(add(name, 0, Some(loaded)))
}

/// The wrapper's second word points to the bundle.
#[unsafe(no_mangle)]
extern "C" fn __hipRegisterFatBinary(wrapper: In<u64>) -> u64 {
    let path = os::file_holding(wrapper.address()).unwrap_or_default();
    let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    if MATH_LIBRARIES.iter().any(|library| name.starts_with(library)) {
        let text =
            format!("The built-in GPU does not support {name}: calls into it may fail. The program's own kernels run.");
        notify(format!("{name} registered code"), text);
    }
    add(name, wrapper.at(1).unwrap_or(0), None)
}

#[unsafe(no_mangle)]
extern "C" fn __hipUnregisterFatBinary(module: u64) {
    remove(module);
}

#[unsafe(no_mangle)]
extern "C" fn __hipRegisterManagedVar(
    module: u64,
    pointer: Out<u64>,
    initial: In<u8>,
    name: In<u8>,
    size: u64,
    alignment: u32,
) {
    answer("Allocating a __managed__ variable", || {
        let (name, block) = (name.text()?, memory::block(size.max(1), alignment.into())?);
        ffi::write(block.span.address, initial.bytes(size as usize)?);
        pointer.put(block.span.address)?;
        runtime().modules.lock().variables.insert(block.span.address, Symbol { module, name: name.clone() });
        find(module).map(|module| module.managed.lock().push((name, block)))
    });
}

api! {
    fn __hipRegisterFunction(module: u64, stub: u64, name: In<u8>) {
        runtime().modules.lock().functions.insert(stub, Symbol { module, name: name.text()? });
        Ok(())
    }

    fn __hipRegisterVar(module: u64, placeholder: u64, name: In<u8>) {
        runtime().modules.lock().variables.insert(placeholder, Symbol { module, name: name.text()? });
        Ok(())
    }

    fn hipGetSymbolAddress(out: Out<u64>, symbol: u64) {
        out.put(variable(symbol)?.address)
    }

    fn hipGetSymbolSize(out: Out<u64>, symbol: u64) {
        out.put(variable(symbol)?.size)
    }

    fn hipModuleLoad(out: Out<u64>, path: In<u8>) {
        let path = path.text()?;
        let bundle = std::fs::read(&path).map_err(|error| Code::FileNotFound.because(format!("{path}: {error}")))?;
        load(out, path, bundle)
    }

    fn hipModuleLoadData | hipModuleLoadDataEx(out: Out<u64>, image: In<u8>) {
        image.bytes(0)?;
        load(out, format!("the image at {:#x}", image.address()), read_bundle(image.address())?)
    }

    fn hipModuleUnload(module: u64) {
        find(module).map(|_| remove(module))
    }

    fn hipModuleGetFunction(out: Out<u64>, module: u64, name: In<u8>) {
        let symbol = Symbol { module, name: name.text()? };
        kernel_of(&symbol)?;
        let mut modules = runtime().modules.lock();
        let handle = modules.handle();
        modules.functions.insert(handle, symbol);
        out.put(handle)
    }

    fn hipModuleGetGlobal(address: Out<u64>, size: Out<u64>, module: u64, name: In<u8>) {
        let span = find(module)?.variable(&name.text()?)?;
        address.put_if_wanted(span.address).and(size.put_if_wanted(span.size))
    }
}
