//! One kernel launch and its geometry.

use std::fmt;

use crate::{DeviceId, DispatchId, Pc};

/// Ids or sizes in three dimensions. x varies fastest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Dim3 {
    pub x: u64,
    pub y: u64,
    pub z: u64,
}

impl Dim3 {
    pub const fn new(x: u64, y: u64, z: u64) -> Self {
        Self { x, y, z }
    }

    pub const fn to_array(self) -> [u64; 3] {
        [self.x, self.y, self.z]
    }

    #[must_use]
    pub fn zip(self, other: Self, combine: impl Fn(u64, u64) -> u64) -> Self {
        Self::new(combine(self.x, other.x), combine(self.y, other.y), combine(self.z, other.z))
    }

    pub const fn volume(self) -> u64 {
        self.x.saturating_mul(self.y).saturating_mul(self.z)
    }

    /// The point that comes `index`-th in a box of this size.
    #[must_use]
    pub fn point(self, index: u64) -> Self {
        let (width, height) = (self.x.max(1), self.y.max(1));
        Self::new(index % width, index / width % height, index / width / height)
    }

    /// The inverse of [`Dim3::point`].
    pub const fn index_of(self, point: Self) -> u64 {
        (point.z * self.y + point.y) * self.x + point.x
    }

    /// Whether `point` lies in a box of this size.
    pub const fn holds(self, point: Self) -> bool {
        point.x < self.x && point.y < self.y && point.z < self.z
    }
}

impl From<[u64; 3]> for Dim3 {
    fn from([x, y, z]: [u64; 3]) -> Self {
        Self { x, y, z }
    }
}

/// Launch order: z is the most significant.
impl Ord for Dim3 {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        (self.z, self.y, self.x).cmp(&(other.z, other.y, other.x))
    }
}

impl PartialOrd for Dim3 {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for Dim3 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "({},{},{})", self.x, self.y, self.z)
    }
}

/// What never changes about a launch.
#[derive(Clone, Debug, Default)]
pub struct Dispatch {
    pub id: DispatchId,
    pub device: DeviceId,
    /// The kernel's linkage name.
    pub kernel: String,
    pub entry: Pc,
    /// Which launch of this kernel it is, from 1. 0 where the device cannot tell.
    pub ordinal: u64,
    /// 1 to 3. Sizes are 1 in the dimensions beyond.
    pub dimensions: u8,
    /// All 0 where the device cannot tell the geometry. Its waves then have no work-items.
    pub global_size: Dim3,
    pub global_offset: Dim3,
    /// No size is 0. Groups on the far edges are smaller where this does not divide `global_size`.
    pub group_size: Dim3,
    /// The local ids of a group's work-items in the order in which they fill its waves, where that is not x fastest.
    /// Every group then has the full size.
    pub item_order: Option<std::sync::Arc<[Dim3]>>,
    /// The return addresses of the host thread that launched it, innermost first. Empty if unknown.
    pub launch_stack: Vec<Pc>,
}

impl Dispatch {
    pub fn has_geometry(&self) -> bool {
        self.global_size != Dim3::default()
    }

    pub fn known_ordinal(&self) -> Option<u64> {
        Some(self.ordinal).filter(|ordinal| *ordinal > 0)
    }

    pub fn group_count(&self) -> Dim3 {
        self.global_size.zip(self.group_size, u64::div_ceil)
    }

    pub fn size_of_group(&self, group: Dim3) -> Dim3 {
        let before = group.zip(self.group_size, u64::saturating_mul);
        self.global_size.zip(before, u64::saturating_sub).zip(self.group_size, u64::min)
    }

    pub fn global_id(&self, group: Dim3, local: Dim3) -> Dim3 {
        let origin = group.zip(self.group_size, u64::wrapping_mul).zip(self.global_offset, u64::wrapping_add);
        origin.zip(local, u64::wrapping_add)
    }

    /// The group and local id of a global id, if the launch has such a work-item.
    pub fn split(&self, global: Dim3) -> Option<(Dim3, Dim3)> {
        let inside = global.zip(self.global_offset, u64::wrapping_sub);
        self.global_size.holds(inside).then(|| {
            (inside.zip(self.group_size, |id, size| id / size), inside.zip(self.group_size, |id, size| id % size))
        })
    }
}

/// How far a dispatch has come, in groups.
#[derive(Clone, Debug)]
pub struct Progress {
    pub dispatch: std::sync::Arc<Dispatch>,
    /// The width of its waves.
    pub width: u8,
    pub resident: u64,
    /// `None` where the device cannot tell finished groups from waiting ones.
    pub finished: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GroupPhase {
    Waiting,
    Resident,
    Finished,
    /// Not resident, and the device cannot tell why.
    Absent,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_split_and_join_with_an_offset_and_a_short_last_group() {
        let dispatch = Dispatch {
            id: DispatchId(1),
            device: DeviceId(0),
            kernel: "k".into(),
            entry: Pc(0),
            ordinal: 1,
            dimensions: 2,
            global_size: Dim3::new(10, 4, 1),
            global_offset: Dim3::new(100, 0, 0),
            group_size: Dim3::new(4, 2, 1),
            ..Dispatch::default()
        };
        assert_eq!(dispatch.group_count(), Dim3::new(3, 2, 1));
        let (group, local) = dispatch.split(Dim3::new(109, 3, 0)).unwrap();
        assert_eq!((group, local), (Dim3::new(2, 1, 0), Dim3::new(1, 1, 0)));
        assert_eq!(dispatch.size_of_group(group), Dim3::new(2, 2, 1));
        assert_eq!(dispatch.global_id(group, local), Dim3::new(109, 3, 0));
        assert_eq!(dispatch.split(Dim3::new(99, 0, 0)), None);
    }
}
