//! Compiles OpenCL C with the user's clang and llvm-spirv: always with debug info, and never optimised.

mod job;
mod options;
mod toolchain;

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use lanescope_link::{Compile, CompileFailure, Compiled, CompilerSearch, Reply};
use parking_lot::Mutex;

use self::job::Job;
use self::options::Options;
use self::toolchain::Toolchain;

/// The clang and llvm-spirv that this process's environment leads to, or why there is no such pair.
pub fn kernel_compiler() -> Result<[PathBuf; 2], String> {
    Toolchain::find(&[&CompilerSearch::of_this_process()]).map(|tools| [tools.clang, tools.translator])
}

pub struct Compiler {
    folder: PathBuf,
    /// The latest search that succeeded.
    found: Mutex<Option<(CompilerSearch, Toolchain)>>,
    stopped: AtomicBool,
}

impl Compiler {
    /// Its temporary files go under `folder`.
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), found: Mutex::default(), stopped: AtomicBool::new(false) }
    }

    /// Ends the compilations that are under way, and any that follow.
    pub fn stop(&self) {
        self.stopped.store(true, Ordering::Relaxed);
    }

    pub fn compile(&self, request: &Compile) -> Reply<Compile> {
        let refused = |failure, cause| Ok(Compiled { log: format!("error: {cause}\n"), unit: Err(failure) });
        let options = match Options::parse(&request.options) {
            Ok(options) => options,
            Err(cause) => return refused(CompileFailure::Options, cause),
        };
        let tools = match self.toolchain(&request.search) {
            Ok(tools) => tools,
            Err(cause) => return refused(CompileFailure::NoCompiler, cause),
        };
        Job::new(&self.folder, request, options, tools, &self.stopped)
            .and_then(Job::run)
            .map_err(|error| error.to_string())
    }

    fn toolchain(&self, search: &CompilerSearch) -> Result<Toolchain, String> {
        let mut found = self.found.lock();
        if let Some((_, tools)) = found.as_ref().filter(|(earlier, _)| earlier == search) {
            return Ok(tools.clone());
        }
        let tools = Toolchain::find(&[search, &CompilerSearch::of_this_process()])?;
        Ok(found.insert((search.clone(), tools)).1.clone())
    }
}

/// A name for some bytes. It is FNV-1a, which unlike the standard library's hash is the same in every release, so the
/// breakpoints that an editor has saved stay valid.
pub fn fingerprint<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> String {
    let bytes = parts.into_iter().flat_map(|part| part.iter().copied().chain(part.len().to_le_bytes()));
    let hash =
        bytes.fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
    format!("{:012x}", hash >> 16)
}
