//! Dispatches. The driver reports none, so each is pieced together from the implicit arguments of its threads.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use lanescope_target::{DeviceId, Dim3, Dispatch, DispatchId, Pc};

/// How many dispatches are remembered.
const KEPT: usize = 64;
const LARGEST_GROUP: u64 = 1 << 16;

/// The part that versions 0 to 2 of the structure have in common.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ImplicitArguments {
    dimensions: u8,
    /// Later versions leave it out.
    pub width: Option<u8>,
    group_size: Dim3,
    global_size: Dim3,
    global_offset: Dim3,
    local_ids: u64,
}

pub fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().take(8).rev().fold(0, |word, byte| word << 8 | u64::from(*byte))
}

impl ImplicitArguments {
    pub const SIZE: usize = 92;

    /// A kernel that has no implicit arguments has its own in their place, so every field must make sense.
    pub fn parse(bytes: &[u8; Self::SIZE]) -> Option<Self> {
        let triple =
            |at: usize, size: usize| Dim3::from([0, 1, 2].map(|n| little_endian(&bytes[at + n * size..][..size])));
        let [size, version, dimensions, width, ..] = *bytes;
        let (group_size, global_size, groups) = (triple(4, 4), triple(16, 8), triple(80, 4));
        let is_sound = usize::from(size) >= Self::SIZE
            && version <= 2
            && (1..=3).contains(&dimensions)
            && (1..=LARGEST_GROUP).contains(&group_size.volume())
            && groups.volume() > 0
            && groups.zip(group_size, u64::saturating_mul) == global_size;
        is_sound.then(|| Self {
            dimensions,
            width: [1, 8, 16, 32].contains(&width).then_some(width),
            group_size,
            global_size,
            global_offset: triple(48, 8),
            local_ids: little_endian(&bytes[72..]),
        })
    }

    /// The local ids in the order in which they fill a group's threads. For each thread the table has a row of x, one
    /// of y and one of z, each at least 16 wide unless the kernel is scalar.
    fn item_order(&self, width: u8, read: &dyn Fn(u64, &mut [u8]) -> bool) -> Option<Vec<Dim3>> {
        let (width, items) = (usize::from(width), self.group_size.volume() as usize);
        if items as u64 == self.group_size.x {
            return Some((0..items as u64).map(|x| Dim3::new(x, 0, 0)).collect());
        }
        let row = if width == 1 { 1 } else { width.max(16) };
        let mut table = vec![0; items.div_ceil(width) * 3 * row * 2];
        read(self.local_ids, &mut table).then_some(())?;
        let id = |item: usize, axis: usize| {
            little_endian(&table[((item / width * 3 + axis) * row + item % width) * 2..][..2])
        };
        let order: Vec<Dim3> = (0..items).map(|item| [0, 1, 2].map(|axis| id(item, axis)).into()).collect();
        let distinct: HashSet<_> = order.iter().filter(|id| self.group_size.holds(**id)).collect();
        (distinct.len() == items).then_some(order)
    }
}

/// What tells one dispatch from another. A command list that is run again gives the same.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signature {
    pub device: DeviceId,
    pub entry: Pc,
    /// Where the implicit arguments are, or would be.
    pub address: u64,
    pub arguments: Option<ImplicitArguments>,
}

pub struct Launch {
    signature: Signature,
    pub dispatch: Arc<Dispatch>,
    pub width: u8,
    /// The threads that were seen at the kernel's start, by group and index.
    entered: HashSet<(Dim3, u32)>,
    /// Whether a stop at its start is still owed.
    pub is_unannounced: bool,
}

/// A thread's evidence of its dispatch.
pub struct Sighting<'a> {
    pub signature: Signature,
    pub kernel: &'a str,
    pub width: u8,
    /// The thread's group and index, if it has just come to the trap at the kernel's start.
    pub entering: Option<(Dim3, u32)>,
    /// Whether every launch of the kernel has met that trap, so that they can be counted.
    pub is_counted: bool,
}

#[derive(Default)]
pub struct Launches {
    /// The one that was seen last comes last.
    known: Vec<Launch>,
    counts: HashMap<String, u64>,
    last_id: u64,
    /// Whether each kernel's start has a trap.
    pub are_trapped: bool,
}

impl Launches {
    pub fn iter(&self) -> impl Iterator<Item = &Launch> {
        self.known.iter()
    }

    /// `read` reads global memory.
    pub fn identify(&mut self, sighting: Sighting, read: &dyn Fn(u64, &mut [u8]) -> bool) -> &mut Launch {
        let starts_again = |launch: &Launch| sighting.entering.is_some_and(|thread| launch.entered.contains(&thread));
        let found = self.known.iter().rposition(|launch| launch.signature == sighting.signature);
        let mut launch = match found.filter(|index| !starts_again(&self.known[*index])) {
            Some(index) => self.known.remove(index),
            None => self.create(&sighting, read),
        };
        launch.entered.extend(sighting.entering);
        if self.known.len() == KEPT {
            self.known.remove(0);
        }
        self.known.push_mut(launch)
    }

    fn create(&mut self, sighting: &Sighting, read: &dyn Fn(u64, &mut [u8]) -> bool) -> Launch {
        let Sighting { signature, kernel, width, is_counted, .. } = sighting;
        self.last_id += 1;
        let count = self.counts.entry((*kernel).to_owned()).or_default();
        *count += 1;
        let mut dispatch = Dispatch {
            id: DispatchId(self.last_id),
            device: signature.device,
            kernel: (*kernel).to_owned(),
            entry: signature.entry,
            ordinal: if *is_counted { *count } else { 0 },
            dimensions: 1,
            group_size: Dim3::new(1, 1, 1),
            ..Dispatch::default()
        };
        if let Some(arguments) = &signature.arguments
            && let Some(order) = arguments.item_order(*width, read)
        {
            let is_plain = (0..).zip(&order).all(|(position, id)| arguments.group_size.point(position) == *id);
            dispatch = Dispatch {
                dimensions: arguments.dimensions,
                global_size: arguments.global_size,
                global_offset: arguments.global_offset,
                group_size: arguments.group_size,
                item_order: (!is_plain).then(|| order.into()),
                ..dispatch
            };
        }
        Launch {
            signature: signature.clone(),
            dispatch: Arc::new(dispatch),
            width: *width,
            entered: HashSet::new(),
            is_unannounced: self.are_trapped,
        }
    }
}
