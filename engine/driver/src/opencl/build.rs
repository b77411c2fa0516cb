//! Compiling, linking and loading programs. Each is done before its call returns, callback or not.

use std::sync::Arc;

use lanescope_link::{
    Binary, BinaryKind, Compile, CompileFailure, CompilerSearch, Link, Load, ProgramId, Signature, Unit, Unload,
};

use super::constants::*;
use super::context::Context;
use super::device::{Device, check_devices};
use super::error::*;
use super::ffi::{Callback, In, Out, UserData, create, status};
use super::handle::Handle;
use super::program::{Build, Origin, Program};
use crate::connection::call;
use crate::heap::Block;

/// A program that the GPU has loaded. Kernels and launches keep it there.
pub struct Executable {
    pub id: ProgramId,
    pub kernels: Vec<Signature>,
    /// Whether groups need not divide the range.
    pub uneven_groups: bool,
    variables: Option<Block>,
}

impl Executable {
    fn load(units: &[Unit]) -> Result<Self, String> {
        let linked = call(Link(units.to_vec()))?;
        let uneven_groups = units.iter().all(|unit| unit.uneven_groups);
        let mut executable = Self { id: linked.id, kernels: Vec::new(), uneven_groups, variables: None };
        if linked.variables_size > 0 {
            executable.variables = Some(Block::reserve(linked.variables_size, 0)?);
        }
        let variables = executable.variables.as_ref().map(|block| block.span);
        executable.kernels = call(Load { program: linked.id, variables })?;
        Ok(executable)
    }

    pub fn variables_size(&self) -> u64 {
        self.variables.as_ref().map_or(0, |block| block.span.size)
    }

    pub fn kernel_names(&self, separator: &str) -> String {
        self.kernels.iter().map(|kernel| kernel.name.as_str()).collect::<Vec<_>>().join(separator)
    }
}

impl Drop for Executable {
    fn drop(&mut self) {
        // With the debugger gone there is nobody to tell.
        let _ = call(Unload(self.id));
    }
}

/// The three calls differ in the names of their errors.
#[derive(Clone, Copy)]
struct Step {
    name: &'static str,
    bad_options: Error,
    failure: Error,
}

const BUILD: Step =
    Step { name: "clBuildProgram", bad_options: CL_INVALID_BUILD_OPTIONS, failure: CL_BUILD_PROGRAM_FAILURE };
const COMPILE: Step =
    Step { name: "clCompileProgram", bad_options: CL_INVALID_COMPILER_OPTIONS, failure: CL_COMPILE_PROGRAM_FAILURE };
const LINK: Step =
    Step { name: "clLinkProgram", bad_options: CL_INVALID_LINKER_OPTIONS, failure: CL_LINK_PROGRAM_FAILURE };

/// One build, compilation or link, while it is under way.
struct Attempt<'a> {
    program: &'a Program,
    step: Step,
    options: String,
    log: String,
}

impl Attempt<'_> {
    fn fail(&mut self, error: Error, cause: &str) -> Error {
        self.log += &format!("error: {cause}\n");
        error
    }

    fn has_option(&self, wanted: &str) -> bool {
        self.options.split_whitespace().any(|option| option == wanted)
    }

    /// The standard's rule for source, which Intel's drivers apply to SPIR-V too. SYCL counts on the refusal.
    fn allows_uneven_groups(&self) -> bool {
        let language = self.options.split_whitespace().filter_map(|option| option.strip_prefix("-cl-std=")).next_back();
        language.is_some_and(|language| !language.to_uppercase().starts_with("CL1"))
            && !self.has_option("-cl-uniform-work-group-size")
    }

    fn compile(&mut self, headers: Vec<(String, Vec<u8>)>) -> Result<Vec<Unit>> {
        let unit = match &self.program.origin {
            Origin::Source(source) => self.compile_source(source, headers)?,
            Origin::Spirv(spirv) => {
                let specializations = self.program.specializations.lock().clone().into_iter().collect();
                Unit { spirv: spirv.clone(), specializations, ..Unit::default() }
            }
            Origin::Binary(binary) => return Ok(binary.units.clone()),
            Origin::Link => return Err(CL_INVALID_OPERATION),
        };
        Ok(vec![Unit { uneven_groups: self.allows_uneven_groups(), ..unit }])
    }

    fn compile_source(&mut self, source: &[u8], headers: Vec<(String, Vec<u8>)>) -> Result<Unit> {
        let request = Compile {
            source: source.to_vec().into(),
            headers: headers.into_iter().map(|(name, text)| (name, text.into())).collect(),
            options: self.options.clone(),
            directory: std::env::current_dir().ok().map(Into::into),
            search: CompilerSearch::of_this_process(),
        };
        let compiled = call(request).map_err(|cause| self.fail(self.step.failure, &cause))?;
        self.log = compiled.log;
        // Programs print the log after a failed build, and mostly not after CL_COMPILER_NOT_AVAILABLE.
        compiled.unit.map_err(|failure| match failure {
            CompileFailure::Options => self.step.bad_options,
            CompileFailure::NoCompiler | CompileFailure::Source => self.step.failure,
        })
    }

    fn load(&mut self, binary: Binary) -> Result<(Binary, Option<Executable>)> {
        let executable = (binary.kind == BinaryKind::Executable).then(|| Executable::load(&binary.units)).transpose();
        Ok((binary, executable.map_err(|cause| self.fail(self.step.failure, &cause))?))
    }
}

impl Program {
    fn attempt(
        &self,
        step: Step,
        options: In<u8>,
        done: Done,
        make: impl FnOnce(&mut Attempt<'_>) -> Result<Binary>,
    ) -> Result<()> {
        let options = options.text().unwrap_or_default();
        let mut build = self.build.lock();
        require(build.status != CL_BUILD_IN_PROGRESS && Arc::strong_count(&self.attached) == 1, CL_INVALID_OPERATION)?;
        *build = Build {
            status: CL_BUILD_IN_PROGRESS,
            options: options.clone(),
            log: String::new(),
            binary: None,
            executable: None,
        };
        drop(build);

        let mut attempt = Attempt { program: self, step, options, log: String::new() };
        let made = make(&mut attempt).and_then(|binary| attempt.load(binary));
        let made = made.map_err(|error| error.reported(step.name, first_error(&attempt.log)));
        let mut build = self.build.lock();
        build.log = attempt.log;
        build.status = if made.is_ok() { CL_BUILD_SUCCESS } else { CL_BUILD_ERROR };
        let result = made.map(|(binary, executable)| {
            (build.binary, build.executable) = (Some(Arc::new(binary)), executable.map(Arc::new))
        });
        drop(build);

        if let Done(Some(callback), data) = done {
            callback(self.id.handle, data);
        }
        result
    }
}

fn first_error(log: &str) -> &str {
    let line = log.lines().find(|line| line.contains("error")).or(log.lines().next()).unwrap_or_default();
    line.strip_prefix("error: ").unwrap_or(line)
}

/// Whom to tell of the end.
struct Done(Callback<Handle<Program>>, UserData);

impl Done {
    fn checked(
        count: u32,
        devices: In<Handle<Device>>,
        callback: Callback<Handle<Program>>,
        data: UserData,
    ) -> Result<Self> {
        check_devices(count, devices)?;
        data.check(callback).map(|()| Self(callback, data))
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn clBuildProgram(
    program: Handle<Program>,
    count: u32,
    devices: In<Handle<Device>>,
    options: In<u8>,
    callback: Callback<Handle<Program>>,
    data: UserData,
) -> i32 {
    status(|| {
        let program = program.get()?;
        let done = Done::checked(count, devices, callback, data)?;
        require(!matches!(program.origin, Origin::Link), CL_INVALID_OPERATION)?;
        program.attempt(BUILD, options, done, |attempt| {
            Ok(Binary { kind: BinaryKind::Executable, units: attempt.compile(Vec::new())? })
        })
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn clCompileProgram(
    program: Handle<Program>,
    count: u32,
    devices: In<Handle<Device>>,
    options: In<u8>,
    header_count: u32,
    headers: In<Handle<Program>>,
    names: In<In<u8>>,
    callback: Callback<Handle<Program>>,
    data: UserData,
) -> i32 {
    status(|| {
        let program = program.get()?;
        let done = Done::checked(count, devices, callback, data)?;
        let (headers, names) = headers.list(header_count).zip(names.list(header_count)).ok_or(CL_INVALID_VALUE)?;
        let read = |(header, name): (Handle<Program>, In<u8>)| match &header.get()?.origin {
            Origin::Source(text) => Ok((name.text().ok_or(CL_INVALID_VALUE)?, text.clone())),
            _ => Err(CL_INVALID_OPERATION),
        };
        let headers = headers.into_iter().zip(names).map(read).collect::<Result<_>>()?;
        require(matches!(program.origin, Origin::Source(_) | Origin::Spirv(_)), CL_INVALID_OPERATION)?;
        program.attempt(COMPILE, options, done, |attempt| {
            Ok(Binary { kind: BinaryKind::Object, units: attempt.compile(headers)? })
        })
    })
}

fn linkable_units(inputs: Vec<Handle<Program>>) -> Result<Vec<Unit>> {
    let mut units = Vec::new();
    for input in inputs {
        let binary = input.get()?.build.lock().binary.clone();
        let binary = binary.filter(|binary| binary.kind != BinaryKind::Executable).ok_or(CL_INVALID_OPERATION)?;
        units.extend_from_slice(&binary.units);
    }
    Ok(units)
}

#[unsafe(no_mangle)]
pub extern "C" fn clLinkProgram(
    context: Handle<Context>,
    count: u32,
    devices: In<Handle<Device>>,
    options: In<u8>,
    input_count: u32,
    inputs: In<Handle<Program>>,
    callback: Callback<Handle<Program>>,
    data: UserData,
    code: Out<i32>,
) -> Handle<Program> {
    // A failed link still gives a program, for its log.
    let mut linked = Handle::default();
    create(code, || {
        let context = context.get()?;
        let done = Done::checked(count, devices, callback, data)?;
        let units = linkable_units(inputs.filled_list(input_count)?)?;
        linked = Program::publish(context, Origin::Link)?;
        linked.get()?.attempt(LINK, options, done, |attempt| {
            let library = attempt.has_option("-create-library");
            if attempt.has_option("-enable-link-options") && !library {
                return Err(attempt.fail(LINK.bad_options, "-enable-link-options needs -create-library"));
            }
            Ok(Binary { kind: if library { BinaryKind::Library } else { BinaryKind::Executable }, units })
        })
    });
    linked
}
