//! One compilation, in a folder of its own.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use lanescope_link::device::{FEATURES, KERNEL_EXTENSIONS};
use lanescope_link::{Compile, CompileFailure, Compiled, Source, Unit};
use tempfile::TempDir;

use super::fingerprint;
use super::options::Options;
use super::toolchain::Toolchain;

const MAIN: &str = "kernel.cl";
const HEADERS: &str = "include";
const PRELUDE: &str = "lanescope-prelude.h";
const TIME_LIMIT: Duration = Duration::from_secs(300);
const MAX_LOG: u64 = 1 << 20;
/// Clang's header defines this for its own use.
const INTERNAL_FEATURE: &str = "__opencl_c_named_address_space_builtins";

pub struct Job<'a> {
    folder: TempDir,
    /// What stands for `folder` in the debug info and the log.
    alias: String,
    request: &'a Compile,
    options: Options,
    tools: Toolchain,
    stopped: &'a AtomicBool,
    log: String,
}

impl<'a> Job<'a> {
    pub fn new(
        parent: &Path,
        request: &'a Compile,
        options: Options,
        tools: Toolchain,
        stopped: &'a AtomicBool,
    ) -> io::Result<Self> {
        let headers = request.headers.iter().flat_map(|(name, text)| [name.as_bytes(), text]);
        let alias = format!("/<opencl>/{}", fingerprint(headers.chain([request.source.as_slice()])));
        Ok(Self { folder: tempfile::tempdir_in(parent)?, alias, request, options, tools, stopped, log: String::new() })
    }

    pub fn run(mut self) -> io::Result<Compiled> {
        let mut sources = vec![self.write_source(Path::new(MAIN), &self.request.source)?];
        for (name, text) in &self.request.headers {
            let path = header_path(name)?;
            // The standard lets the first header of a name win.
            if !self.file(&path).exists() {
                sources.push(self.write_source(&path, text)?);
            }
        }
        let unit = if self.write_prelude()? && self.compile()? && self.translate()? {
            Ok(Unit { spirv: fs::read(self.file("kernel.spv"))?, sources, ..Unit::default() })
        } else {
            Err(CompileFailure::Source)
        };
        Ok(Compiled { log: self.log.replace(&*self.folder.path().to_string_lossy(), &self.alias), unit })
    }

    fn file(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(name)
    }

    fn write_source(&self, name: &Path, text: &[u8]) -> io::Result<Source> {
        let path = self.file(name);
        path.parent().map(fs::create_dir_all).transpose()?;
        fs::write(path, text)?;
        Ok(Source {
            path: format!("{}/{}", self.alias, name.display()),
            text: String::from_utf8_lossy(text).into_owned(),
        })
    }

    fn clang(&self) -> Command {
        let offered: String = KERNEL_EXTENSIONS.iter().chain(FEATURES).map(|name| format!(",+{name}")).collect();
        let mut clang = Command::new(&self.tools.clang);
        clang.args(["-x", "cl", "-target", "spir64", "-D__OPENCL_VERSION__=300", "-fno-crash-diagnostics"]);
        clang.arg(format!("-cl-std={}", self.options.language)).arg("-Xclang").arg(format!("-cl-ext=-all{offered}"));
        clang
    }

    /// Clang's header claims extensions for every SPIR target, and which ones depends on its version. So it is asked.
    fn write_prelude(&mut self) -> io::Result<bool> {
        if !self.execute(self.clang().args(["-E", "-dM", "/dev/null", "-o"]).arg(self.file("macros")))? {
            return Ok(false);
        }
        let macros = fs::read_to_string(self.file("macros"))?;
        let claimed = macros.lines().filter_map(|line| line.split(' ').nth(1));
        let mut prelude = include_str!("prelude.h").to_owned();
        for name in claimed.filter(|name| name.starts_with("cl_") || name.starts_with("__opencl_c_")) {
            if !FEATURES.contains(&name) && name != INTERNAL_FEATURE {
                prelude += &format!("#undef {name}\n");
            }
        }
        prelude.extend(KERNEL_EXTENSIONS.iter().map(|name| format!("#define {name} 1\n")));
        fs::write(self.file(PRELUDE), prelude).map(|()| true)
    }

    fn compile(&mut self) -> io::Result<bool> {
        let mut clang = self.clang();
        if let Some(directory) = self.request.directory.as_ref().filter(|directory| Path::new(directory).is_dir()) {
            clang.current_dir(directory);
        }
        clang.args(["-g", "-O0", "-emit-llvm", "-c", "-cl-kernel-arg-info", "-fno-discard-value-names"]);
        // By C99's rules a plain `inline` function has no body unless the optimiser inlines it.
        if !self.options.language.contains("++") {
            clang.arg("-fgnu89-inline");
        }
        clang.arg(format!("-ffile-prefix-map={}={}", self.folder.path().display(), self.alias));
        clang.arg("-include").arg(self.file(PRELUDE)).arg("-I").arg(self.file(HEADERS));
        clang.args(&self.options.arguments).args(["-I", "."]);
        self.execute(clang.arg(self.file(MAIN)).arg("-o").arg(self.file("kernel.bc")))
    }

    fn translate(&mut self) -> io::Result<bool> {
        let mut translator = Command::new(&self.tools.translator);
        translator.args(["--spirv-ext=+SPV_INTEL_subgroups", "--preserve-ocl-kernel-arg-type-metadata-through-string"]);
        self.execute(translator.arg(self.file("kernel.bc")).arg("-o").arg(self.file("kernel.spv")))
    }

    /// Adds what the tool prints to the log, and says whether it succeeded.
    fn execute(&mut self, command: &mut Command) -> io::Result<bool> {
        let tool = command.get_program().display().to_string();
        let output = File::create(self.file("log"))?;
        let child = command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output).spawn();
        let mut child = child.map_err(|error| io::Error::other(format!("cannot run {tool}: {error}")))?;
        let start = Instant::now();
        let status = loop {
            if let Some(status) = child.try_wait()? {
                break status;
            }
            if self.stopped.load(Ordering::Relaxed) || start.elapsed() > TIME_LIMIT {
                child.kill().and_then(|()| child.wait())?;
                return Err(io::Error::other(format!(
                    "{tool} was stopped after {} seconds",
                    start.elapsed().as_secs()
                )));
            }
            std::thread::sleep(Duration::from_millis(4));
        };
        let mut printed = Vec::new();
        File::open(self.file("log"))?.take(MAX_LOG).read_to_end(&mut printed)?;
        self.log += &String::from_utf8_lossy(&printed);
        if !status.success() && !self.log.contains("error") {
            self.log += &format!("error: {tool} failed ({status})\n");
        }
        Ok(status.success())
    }
}

/// Where an embedded header goes, which is never outside the job's folder.
fn header_path(name: &str) -> io::Result<PathBuf> {
    let parts = Path::new(name).components().filter(|part| *part != Component::CurDir);
    if name.is_empty() || !parts.clone().all(|part| matches!(part, Component::Normal(_))) {
        return Err(io::Error::other(format!("the embedded header `{name}` needs a relative name with no `..` in it")));
    }
    Ok(Path::new(HEADERS).join(parts.collect::<PathBuf>()))
}
