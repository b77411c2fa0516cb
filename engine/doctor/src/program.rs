//! What can be told from a program's file.

use std::path::Path;
use std::process::{Command, Stdio};

use lanescope_level_zero::LevelZero;
use lanescope_symbols::DebugLevel;
use lanescope_target::ImageData;
use lanescope_target::Vendor;

use crate::device_code::{DeviceCode, Kind, load};
use crate::gpus::has_amd_debugger;
use crate::machine::Changes;
use crate::{Finding, Status, quoted};

/// By the start of a library's name.
const RUNTIMES: [(&str, &str); 8] = [
    ("libsycl.so", "SYCL"),
    ("libacpp-rt.so", "SYCL"),
    ("libomptarget.", "OpenMP offload"),
    ("libOpenCL.so", "OpenCL"),
    ("libcuda.so", "CUDA"),
    ("libcudart.so", "CUDA"),
    ("libamdhip64.so", "HIP"),
    ("libze_loader.so", "Level Zero"),
];

pub fn examine(path: &Path, changes: &Changes) -> Vec<Finding> {
    let look = if path.exists() { "file" } else { "namei" };
    let refused =
        |why: String| vec![Finding::new("program", Status::Error, why).remedy(format!("{look} {}", quoted(path)))];
    let facts = match lanescope_host::inspect_program(path) {
        Ok(facts) => facts,
        Err(error) => return refused(error.to_string()),
    };
    let bytes = match std::fs::read(path) {
        Ok(bytes) => bytes,
        Err(error) => return refused(format!("cannot read {}: {error}", path.display())),
    };
    let device_code = object::File::parse(&*bytes).map_or(Vec::new(), |file| DeviceCode::of(&file));
    let libraries = Libraries::of(path, changes);
    let mut findings = vec![runtime(libraries.as_ref().map_or(&[], |libraries| &libraries.names), facts.needs_cuda)];
    findings.push(libraries.map_or_else(|finding| finding, |libraries| libraries.finding()));
    findings.push(host_code(path));
    findings.extend(device_code.iter().map(|code| kernels(code, has_amd_debugger())));
    findings
}

fn runtime(libraries: &[String], needs_cuda: bool) -> Finding {
    let is_linked = |start: &str| libraries.iter().any(|name| name.starts_with(start));
    let mut names: Vec<_> = RUNTIMES.iter().filter(|(start, _)| is_linked(start)).map(|(_, name)| *name).collect();
    names.extend((needs_cuda && !names.contains(&"CUDA")).then_some("CUDA"));
    names.dedup();
    let finding = |status, summary: String| Finding::new("runtime", status, summary);
    let host_only = "lanescope debug --set gpu=none -- PROGRAM  # debugs its host code";
    let listed = names.join(", ");
    match lanescope_cuda::availability() {
        Err(why) if needs_cuda => finding(Status::Error, format!("{listed}. {why}")).remedy(host_only),
        _ if names.is_empty() => {
            finding(Status::Note, "It links no GPU runtime, but may load one, as Python does".into())
        }
        _ if names == ["Level Zero"] => match LevelZero.availability() {
            Ok(()) => finding(Status::Ok, listed),
            Err(why) => {
                finding(Status::Error, format!("{listed}, whose kernels need an Intel GPU: {why}")).remedy(host_only)
            }
        },
        _ => finding(Status::Ok, listed),
    }
}

struct Libraries {
    names: Vec<String>,
    missing: Vec<String>,
}

impl Libraries {
    /// As the loader would find them in a launch on the built-in GPU.
    fn of(program: &Path, changes: &Changes) -> Result<Self, Finding> {
        let mut ldd = Command::new("ldd");
        ldd.arg("--").arg(program).env("LC_ALL", "C").stdin(Stdio::null());
        let output = ldd.envs(changes.iter().filter_map(|(name, value)| Some((name, value.as_ref()?)))).output();
        let output = output.map_err(|error| {
            Finding::new("libraries", Status::Note, format!("Not checked, since `ldd` does not run: {error}"))
        })?;
        let (mut names, mut missing) = (Vec::new(), Vec::new());
        for line in String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).lines().map(str::trim) {
            match line.split_once(" => ") {
                Some((name, place)) => {
                    names.push(name.to_owned());
                    missing.extend((place == "not found").then(|| name.to_owned()));
                }
                // A library that is there, but too old.
                None => missing.extend(
                    line.split_once(": ").filter(|_| line.contains("not found")).map(|(_, what)| what.to_owned()),
                ),
            }
        }
        Ok(Self { names, missing })
    }

    fn finding(&self) -> Finding {
        match self.missing.join(", ").as_str() {
            "" => Finding::new("libraries", Status::Ok, format!("All {} are found", self.names.len())),
            missing => Finding::new("libraries", Status::Error, format!("It cannot start without {missing}")).remedy(
                "export LD_LIBRARY_PATH=FOLDER:$LD_LIBRARY_PATH  # with their folder; in an editor, set it in `env`",
            ),
        }
    }
}

fn host_code(path: &Path) -> Finding {
    let topic = "host code";
    match load(ImageData::ElfFile(path.to_owned())) {
        Ok(module) => {
            let level = module.debug_level();
            let main = module.function_entries("main").into_iter().find(|pc| module.line_span(*pc).is_some());
            quality(topic, "", Some(level), main.map(|main| module.optimized(main)), "-g -O0")
        }
        Err(error) => {
            Finding::new(topic, Status::Warning, error.to_string()).remedy("-g -O0  # build it again with these")
        }
    }
}

fn kernels(code: &DeviceCode, has_amd_debugger: bool) -> Finding {
    let architectures: Vec<_> = code.architectures.iter().map(String::as_str).collect();
    let start = if architectures.is_empty() { String::new() } else { format!("For {}. ", architectures.join(", ")) };
    let flags = if code.kind == Kind::Cuda { "-g -G" } else { "-g -O0" };
    if code.kind == Kind::Spirv && !architectures.iter().any(|target| matches!(*target, "spir64" | "spirv" | "spirv64"))
    {
        return Finding::new("device code", Status::Warning, format!("{start}The built-in GPU runs only SPIR-V"))
            .remedy("-fsycl-targets=spir64  # or -fopenmp-targets=spir64; build it again with this");
    }
    let needs_hardware = !architectures.is_empty() && !architectures.iter().any(|name| is_simulated(name));
    if code.kind == Kind::Hip && needs_hardware && !has_amd_debugger {
        return Finding::new(
            "device code",
            Status::Error,
            format!("{start}The built-in GPU runs only gfx1200 and gfx1201"),
        )
        .remedy("--offload-arch=gfx1201 -g -O0  # build it again with these");
    }
    quality("device code", &start, code.debug_level, code.is_optimized, flags)
}

fn is_simulated(architecture: &str) -> bool {
    ["gfx1200", "gfx1201", "gfx12-generic"].iter().any(|known| architecture.starts_with(known))
}

fn quality(topic: &str, start: &str, level: Option<DebugLevel>, is_optimized: Option<bool>, flags: &str) -> Finding {
    let (status, state) = match (level, is_optimized) {
        (None, _) => (Status::Note, "Its debug info cannot be read before it is loaded"),
        (Some(DebugLevel::None), _) => (Status::Warning, "No debug info, so no breakpoint on a line can bind"),
        (Some(DebugLevel::Lines), _) => (Status::Warning, "Lines only, so it has no variables to show"),
        (_, Some(true)) => (Status::Warning, "Full debug info, but optimised, so some variables and lines are gone"),
        (_, Some(false)) => (Status::Ok, "Full debug info, not optimised"),
        (_, None) => (Status::Ok, "Full debug info"),
    };
    let finding = Finding::new(topic, status, format!("{start}{state}"));
    if status == Status::Warning { finding.remedy(format!("{flags}  # build it again with these")) } else { finding }
}
