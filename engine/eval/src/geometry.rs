//! Ids and sizes, which follow from the wave table with no read.

use lanescope_target::{Dim3, Lane, Placement, Unavailable, Wave};

/// Something that has three dimensions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Triple {
    Global,
    Local,
    Group,
    GlobalSize,
    LocalSize,
    EnqueuedLocalSize,
    GroupCount,
    Offset,
}

/// A single number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fact {
    Lane,
    ActiveMask,
    Width,
    OccupiedLanes,
    WaveIndex,
    WaveCount,
    Ordinal,
    Dimensions,
    GlobalLinear,
    LocalLinear,
    GroupLinear,
}

const UNCOUNTED: &str = "launches are not counted in a dump, and on some GPUs only while the filter gpu/launch is on";

pub fn placement(wave: &Wave) -> Result<&Placement, Unavailable> {
    wave.placement.as_ref().ok_or_else(|| Unavailable::other("only known on a GPU"))
}

impl Triple {
    pub fn of(self, wave: &Wave, lane: Lane) -> Result<Dim3, Unavailable> {
        let Placement { dispatch, group, .. } = placement(wave)?;
        let item = || wave.work_item(lane).ok_or_else(|| Unavailable::other("the lane has no work-item"));
        Ok(match self {
            Self::Global => item()?.global,
            Self::Local => item()?.local,
            Self::Group => *group,
            _ if !dispatch.has_geometry() => {
                return Err(Unavailable::other("the GPU does not tell this launch's sizes"));
            }
            Self::GlobalSize => dispatch.global_size,
            Self::LocalSize => dispatch.size_of_group(*group),
            Self::EnqueuedLocalSize => dispatch.group_size,
            Self::GroupCount => dispatch.group_count(),
            Self::Offset => dispatch.global_offset,
        })
    }

    /// The first `rank` dimensions as SYCL orders them: the fastest last.
    pub fn reversed(self, wave: &Wave, lane: Lane, rank: usize) -> Result<impl Iterator<Item = u64>, Unavailable> {
        Ok(self.of(wave, lane)?.to_array().into_iter().take(rank).rev())
    }

    /// What `get_global_id(dimension)` and its kin give.
    pub fn coordinate(self, wave: &Wave, lane: Lane, dimension: i128, sycl: bool) -> Result<u64, Unavailable> {
        let dimension = usize::try_from(dimension).unwrap_or(usize::MAX);
        if sycl {
            let rank = placement(wave)?.dispatch.dimensions.into();
            let found = self.reversed(wave, lane, rank)?.nth(dimension);
            return found.ok_or_else(|| Unavailable::other(format!("the launch has only dimensions below {rank}")));
        }
        let beyond = !matches!(self, Self::Global | Self::Local | Self::Group | Self::Offset);
        Ok(self.of(wave, lane)?.to_array().get(dimension).copied().unwrap_or(beyond.into()))
    }
}

impl Fact {
    pub fn of(self, wave: &Wave, lane: Lane) -> Result<u64, Unavailable> {
        let triple = |triple: Triple| triple.of(wave, lane);
        Ok(match self {
            Self::Lane => lane.0.into(),
            Self::ActiveMask => wave.active.0,
            Self::Width => wave.width.into(),
            Self::OccupiedLanes => wave.occupied().count() as u64,
            Self::WaveIndex => placement(wave)?.index.into(),
            Self::WaveCount => triple(Triple::LocalSize)?.volume().div_ceil(wave.width.max(1).into()),
            Self::Ordinal => placement(wave)?.dispatch.known_ordinal().ok_or_else(|| Unavailable::other(UNCOUNTED))?,
            Self::Dimensions => triple(Triple::GlobalSize).and(placement(wave))?.dispatch.dimensions.into(),
            Self::GlobalLinear => {
                let inside = triple(Triple::Global)?.zip(triple(Triple::Offset)?, u64::wrapping_sub);
                triple(Triple::GlobalSize)?.index_of(inside)
            }
            Self::LocalLinear => triple(Triple::LocalSize)?.index_of(triple(Triple::Local)?),
            Self::GroupLinear => triple(Triple::GroupCount)?.index_of(triple(Triple::Group)?),
        })
    }
}
