//! Registers and memory out of a dump's sections.

use lanescope_target::{Address, CallStack, Lane, Pc, Space, Unavailable};

use super::sections::{Kind, Row, Section, Sections};
use crate::bytes::{Record, slice};
use crate::register::File;
use crate::state::Source;
use crate::warp::Resident;

/// How much of the generic address space shows local memory, and how much shared memory with a whole cluster's.
const LOCAL_WINDOW: u64 = 1 << 24;
const SHARED_WINDOW: u64 = 1 << 32;

/// What a warp needs of its grid and context.
#[derive(Clone, Copy)]
pub struct Surroundings {
    pub grid: Row,
    pub parameters_start: u64,
    pub shared_window: u64,
    pub local_window: u64,
}

pub struct WarpRows {
    pub surroundings: Surroundings,
    pub block: Row,
    pub warp: Row,
}

pub struct Contents {
    pub sections: Sections,
    /// In the order of the wave ids, which start at 1.
    pub warps: Vec<WarpRows>,
}

impl Contents {
    fn rows(&self, resident: &Resident) -> &WarpRows {
        &self.warps[resident.id.0 as usize - 1]
    }

    fn lane(&self, resident: &Resident, lane: Lane) -> Option<(Row, Record<'_>)> {
        self.sections
            .rows(self.rows(resident).warp, Kind::Lanes)
            .find(|(_, record)| record.u32(16) == u32::from(lane.0))
    }

    fn of_lane(&self, resident: &Resident, lane: Lane, kind: Kind) -> Option<Section<'_>> {
        self.sections.child(self.lane(resident, lane)?.0, kind)
    }

    fn global_blocks(&self) -> impl Iterator<Item = Section<'_>> {
        self.sections.all(Row::ROOT, Kind::GlobalMemory).chain(self.sections.all(Row::ROOT, Kind::ManagedMemory))
    }

    pub fn has_memory(&self) -> bool {
        self.global_blocks().next().is_some()
    }

    fn resolve(&self, resident: Option<&Resident>, address: Address) -> Address {
        let Some(resident) = resident.filter(|_| address.space == Space::Generic) else { return address };
        let Surroundings { shared_window, local_window, .. } = self.rows(resident).surroundings;
        // A GPU without clusters may have a smaller shared window, with global memory close above it.
        let holds = |block: Section| address.offset.wrapping_sub(block.address) < block.data.len() as u64;
        [(Space::Private, local_window, LOCAL_WINDOW), (Space::Shared, shared_window, SHARED_WINDOW)]
            .into_iter()
            .find(|&(_, base, size)| base != 0 && address.offset.wrapping_sub(base) < size)
            .filter(|_| !self.global_blocks().any(holds))
            .map_or(address, |(space, base, _)| Address { space, offset: address.offset.wrapping_sub(base) })
    }

    /// The memory that would hold `address`, as blocks with their start addresses. Empty if the dump leaves it out.
    fn blocks(&self, resident: Option<&Resident>, lane: Lane, space: Space) -> Vec<(u64, &[u8])> {
        let found = match (space, resident) {
            (Space::Private, Some(resident)) => {
                self.of_lane(resident, lane, Kind::LocalMemory).map(|section| (section.address, section.data))
            }
            (Space::Shared, Some(resident)) => {
                self.sections.child(self.rows(resident).block, Kind::SharedMemory).map(|section| (0, section.data))
            }
            (Space::Parameter, Some(resident)) => {
                let Surroundings { grid, parameters_start, .. } = self.rows(resident).surroundings;
                self.sections.child(grid, Kind::Parameters).map(|section| (parameters_start, section.data))
            }
            (Space::Private | Space::Shared | Space::Parameter, None) => None,
            _ => return self.global_blocks().map(|section| (section.address, section.data)).collect(),
        };
        found.into_iter().collect()
    }
}

fn left_out() -> Unavailable {
    Unavailable::other("not in this dump")
}

impl Source for Contents {
    fn register(&self, resident: &Resident, lane: Lane, file: File, index: u32) -> Result<u32, Unavailable> {
        let section = match file {
            File::Uniform => self.sections.child(self.rows(resident).warp, Kind::UniformRegisters),
            File::UniformPredicate => self.sections.child(self.rows(resident).warp, Kind::UniformPredicates),
            File::Predicate => self.of_lane(resident, lane, Kind::Predicates),
            File::General | File::Counter => self.of_lane(resident, lane, Kind::Registers),
        };
        let word = section.and_then(|section| slice(section.data, u64::from(index) * 4, 4));
        word.map(|word| Record(word).u32(0)).ok_or_else(left_out)
    }

    fn memory(
        &self,
        resident: Option<&Resident>,
        lane: Lane,
        address: Address,
        mut into: &mut [u8],
    ) -> Result<(), Unavailable> {
        let Address { space, mut offset } = self.resolve(resident, address);
        let blocks = self.blocks(resident, lane, space);
        if blocks.is_empty() {
            return Err(left_out());
        }
        // A buffer can run on into the next block.
        while !into.is_empty() {
            let rest =
                |&(start, data): &(u64, _)| <[u8]>::get(data, usize::try_from(offset.checked_sub(start)?).ok()?..);
            let found = blocks.iter().filter_map(rest).find(|rest| !rest.is_empty());
            let found = found.ok_or(Unavailable::Memory(address.offset))?;
            let (head, tail) = into.split_at_mut(found.len().min(into.len()));
            head.copy_from_slice(&found[..head.len()]);
            offset = offset.saturating_add(head.len() as u64);
            into = tail;
        }
        Ok(())
    }

    fn return_addresses(&self, resident: &Resident, lane: Lane) -> Vec<Pc> {
        let rows = self.of_lane(resident, lane, Kind::Backtrace).into_iter().flat_map(Section::rows);
        let mut pcs: Vec<Pc> = rows.map(|(_, record)| Pc(record.u64(8))).collect();
        let depth = self.lane(resident, lane).map_or(0, |(_, record)| record.u32(36));
        pcs.extend((pcs.len() < depth as usize).then_some(CallStack::UNKNOWN_CALLER));
        pcs
    }

    fn register_count(&self, resident: &Resident) -> u32 {
        let registers = resident.warp.live.lowest().and_then(|lane| self.of_lane(resident, lane, Kind::Registers));
        registers.map_or(0, |section| (section.data.len() / 4) as u32)
    }

    fn shared_size(&self, resident: &Resident) -> Option<u64> {
        Some(self.sections.child(self.rows(resident).block, Kind::SharedMemory)?.data.len() as u64)
    }

    fn exists(&self, resident: &Resident, lane: Lane, address: Address, span: u64) -> Option<bool> {
        let last = self.resolve(Some(resident), address.plus(span - 1));
        let Address { space, offset } = self.resolve(Some(resident), address);
        let Surroundings { local_window, .. } = self.rows(resident).surroundings;
        if last.space != space || (span > 1 && local_window.wrapping_sub(address.offset) < span) {
            return Some(true);
        }
        let blocks = self.blocks(Some(resident), lane, space);
        let overlaps =
            |&(start, data): &(u64, &[u8])| start <= last.offset && offset < start.saturating_add(data.len() as u64);
        // With a block lost, an innocent address could look wild.
        (!blocks.is_empty() && !self.sections.lost_memory).then(|| blocks.iter().any(overlaps))
    }
}
