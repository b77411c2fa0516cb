//! A launch as the program asks for it, as it is checked and laid out, and as it ends.

use std::fmt;
use std::sync::Arc;

use lanescope_link::device::MAX_GROUP_SIZE;
use lanescope_link::{Argument, ParameterKind, Signature};
use lanescope_target::{DeviceId, Dim3, Dispatch, DispatchId, Finding, Image, Lane, Pc, WorkItem};

use crate::checks::{Checks, Key};
use crate::columns::Col;
use crate::history::Stacks;
use crate::isa::Kernel;
use crate::memory::{self, Pointee, Variable, Variables};
use crate::observer::Member;
use crate::program::Program;

const MAX_WORK_ITEMS: u64 = 1 << 40;
const MAX_LOCAL_MEMORY: u64 = 16 << 20;

/// For the values and private memory of one group, in bytes.
const MAX_GROUP_STATE: u64 = 1 << 30;

/// Fewer groups are resident if their state would exceed this.
const RESIDENT_STATE: u64 = 1 << 30;

pub struct Launch {
    pub program: Arc<Program>,
    /// Its place in [`Program::kernels`].
    pub kernel: usize,
    pub arguments: Vec<Argument>,
    pub dimensions: u8,
    pub global_size: Dim3,
    pub global_offset: Dim3,
    pub group_size: Dim3,
    /// The return addresses of the host thread that launched it.
    pub stack: Vec<Pc>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LaunchError {
    #[error("the program has no kernel number {0}")]
    NoSuchKernel(usize),
    #[error("the kernel takes {expected} arguments, and was given {given}")]
    ArgumentCount { expected: usize, given: usize },
    #[error("argument {0} does not fit the kernel's parameter")]
    Argument(usize),
    #[error(
        "a launch has 1 to 3 dimensions, groups of 1 to {MAX_GROUP_SIZE} work-items, and at most {MAX_WORK_ITEMS} in all"
    )]
    Geometry,
    #[error("a group needs {0} bytes of local memory, and the built-in GPU has {MAX_LOCAL_MEMORY}")]
    LocalMemory(u64),
    #[error(
        "a group needs {0} bytes of private memory, and the built-in GPU has {MAX_GROUP_STATE}; use smaller groups"
    )]
    PrivateMemory(u64),
    #[error("the kernel's program was unloaded, or the built-in GPU has shut down")]
    Cancelled,
}

pub struct Outcome {
    /// What the kernel printed.
    pub output: String,
    /// Those that it went on from. A debugger has had them as stops.
    pub findings: Vec<Failure>,
    /// The one that ended it.
    pub failure: Option<Failure>,
    /// About a check that could not be made.
    pub caveat: Option<String>,
}

/// A finding, with its work-item.
#[derive(Clone, Debug)]
pub struct Failure {
    pub dispatch: Arc<Dispatch>,
    pub finding: Arc<Finding>,
    /// The lowest guilty one.
    pub work_item: WorkItem,
    /// Its instruction, then its return addresses.
    pub stack: Vec<Pc>,
    /// The code that `stack` lies in.
    pub images: Vec<Image>,
    /// How many times it came up in the dispatch, counting each work-item.
    pub count: u64,
    pub(crate) key: Option<Key>,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let WorkItem { global, local, group } = self.work_item;
        let Self { dispatch, finding, .. } = self;
        write!(
            f,
            "kernel {}, work-item {global} (group {group}, local {local}): {}",
            dispatch.kernel, finding.description
        )
    }
}

/// What all the groups of a dispatch have in common.
#[derive(Clone)]
pub struct Plan {
    pub dispatch: Arc<Dispatch>,
    pub program: Arc<Program>,
    pub code: Arc<dyn Kernel>,
    pub width: u8,
    pub arguments: Vec<(Col, u64)>,
    pub locals: Variables,
    pub local_size: u64,
    pub group_count: Dim3,
    /// In a group of full size.
    pub waves_per_group: u64,
    pub max_resident_groups: usize,
    pub stacks: Stacks,
}

impl Plan {
    /// The work-item that comes `index`-th in the group of this number.
    pub fn work_item(&self, group: u64, index: u64) -> WorkItem {
        let group = self.group_count.point(group);
        let local = self.dispatch.size_of_group(group).point(index);
        WorkItem { global: self.dispatch.global_id(group, local), local, group }
    }

    pub fn work_item_in(&self, Member { group, wave }: Member, lane: Lane) -> WorkItem {
        self.work_item(group, wave as u64 * u64::from(self.width) + u64::from(lane.0))
    }

    /// The global id of a lane that has written, and its stack at that site.
    pub fn writer(&self, member: Member, lane: Lane, site: u32) -> (Dim3, Vec<Pc>) {
        (self.work_item_in(member, lane).global, self.stacks.at(&*self.code, site))
    }

    /// A byte of local memory has an address in its variable and one in the segment. This gives the latter.
    pub fn canonical(&self, address: u64) -> u64 {
        match Pointee::of(address) {
            Pointee::Local(number) if let Some(Some(variable)) = self.locals.get(number) => {
                memory::in_segment(variable.at.into())
                    .wrapping_add(address.wrapping_sub(memory::variable_start(address)))
            }
            _ => address,
        }
    }

    /// What the user should know about a check that is asked for and cannot be made.
    pub fn caveat(&self, checks: Checks) -> Option<String> {
        self.code.why_nans_are_hidden().filter(|_| checks.nans)
    }

    /// `number` gives a launch of the named kernel its id and its ordinal.
    pub fn new(
        launch: Launch,
        max_resident_waves: u64,
        number: impl FnOnce(&str) -> (DispatchId, u64),
    ) -> Result<Self, LaunchError> {
        let Launch { program, dimensions, global_size, global_offset, group_size, .. } = launch;
        let (kernel, code) = program.kernel(launch.kernel).ok_or(LaunchError::NoSuchKernel(launch.kernel))?;
        let fits = (1..=MAX_GROUP_SIZE).contains(&group_size.volume()) && global_size.volume() <= MAX_WORK_ITEMS;
        if !fits || !(1..=3).contains(&dimensions) {
            return Err(LaunchError::Geometry);
        }
        let (mut locals, mut local_size) = (code.layout().locals.clone(), code.layout().local_size);
        let arguments = bind(kernel, launch.arguments, &mut locals, &mut local_size)?;
        if local_size > MAX_LOCAL_MEMORY {
            return Err(LaunchError::LocalMemory(local_size));
        }
        locals[memory::LOCAL_SEGMENT] = Some(Variable { name: String::new(), size: local_size, at: 0 });

        let waves_per_group = group_size.volume().div_ceil(kernel.width.into());
        let state = waves_per_group * u64::from(kernel.width) * u64::from(code.layout().columns) * 8 + local_size;
        if state > MAX_GROUP_STATE {
            return Err(LaunchError::PrivateMemory(state));
        }
        let (id, ordinal) = number(&kernel.name);
        let dispatch = Dispatch {
            id,
            device: DeviceId(0),
            kernel: kernel.name.clone(),
            entry: code.entry(),
            ordinal,
            dimensions,
            global_size,
            global_offset,
            group_size,
            launch_stack: launch.stack,
            ..Dispatch::default()
        };
        Ok(Self {
            group_count: dispatch.group_count(),
            dispatch: Arc::new(dispatch),
            code: code.clone(),
            width: kernel.width,
            arguments: code.bind(&arguments),
            locals,
            local_size,
            waves_per_group,
            max_resident_groups: (max_resident_waves / waves_per_group).min(RESIDENT_STATE / state).max(1) as usize,
            stacks: Stacks::default(),
            program,
        })
    }
}

/// The bytes of each argument. Each local one becomes a variable.
fn bind(
    kernel: &Signature,
    arguments: Vec<Argument>,
    locals: &mut Variables,
    local_size: &mut u64,
) -> Result<Vec<Vec<u8>>, LaunchError> {
    if arguments.len() != kernel.parameters.len() {
        return Err(LaunchError::ArgumentCount { expected: kernel.parameters.len(), given: arguments.len() });
    }
    let each = arguments.into_iter().zip(&kernel.parameters).enumerate().map(|(index, (argument, parameter))| {
        let size = if let ParameterKind::Value { size } = parameter.kind { size } else { 8 };
        let bytes = match argument {
            Argument::Bytes(bytes) => bytes,
            Argument::Pointer(address) => address.to_le_bytes().to_vec(),
            Argument::Local(size) => {
                let name = parameter.name.clone().unwrap_or_default();
                locals.push(Some(Variable { name, size, at: *local_size as u32 }));
                *local_size = local_size.saturating_add(size.checked_next_multiple_of(8).unwrap_or(size));
                memory::local_address(locals.len() - 1).to_le_bytes().to_vec()
            }
        };
        if bytes.len() as u64 == size { Ok(bytes) } else { Err(LaunchError::Argument(index)) }
    });
    each.collect()
}
