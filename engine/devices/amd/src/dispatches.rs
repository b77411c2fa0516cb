//! Launches. The library tells of one only while it has waves, so they are counted in the queues' rings of packets.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use lanescope_target::{DeviceId, Dim3, Dispatch, DispatchId, Pc};

use crate::api::{AQL_QUEUE, Answer, Handle, Process, View, query};
use crate::code::Code;

const PACKET_SIZE: u64 = 64;
/// Where a launch's packet has its kernel's descriptor. The GPU leaves that as it is when it has finished.
const DESCRIPTOR_FIELD: usize = 32;
/// How many packets of a queue keep their counts, for launches that are seen out of their order.
const REMEMBERED_PACKETS: usize = 1024;
/// How many launches that are not resident `/kernels` lists.
const RECENT_LAUNCHES: usize = 16;

pub struct Launch {
    pub dispatch: Arc<Dispatch>,
    pub width: u8,
    pub shared_size: u64,
    /// Where the shared memory starts that was sized at the launch.
    pub dynamic_start: u64,
    /// Whether the filter for launches has had its turn.
    pub is_announced: bool,
    queue: Handle,
    packet: u64,
}

#[derive(Default)]
struct Ring {
    /// The first packet that has not been counted.
    next: u64,
    ordinals: BTreeMap<u64, u64>,
}

#[derive(Default)]
pub struct Dispatches {
    pub launches: BTreeMap<DispatchId, Launch>,
    rings: HashMap<Handle, Ring>,
    /// By the address of a kernel's descriptor.
    counts: HashMap<u64, u64>,
    /// Whether packets could not be read, or were overwritten before they were counted.
    pub has_lost_count: bool,
}

impl Launch {
    pub fn has_finished(&self, process: &Process) -> bool {
        process.pending_packets(self.queue).is_ok_and(|pending| self.packet < pending.start)
    }
}

impl Dispatches {
    pub fn get(
        &mut self,
        process: &Process,
        code: &Code,
        handle: Handle,
        device: DeviceId,
        width: u8,
    ) -> Answer<Arc<Dispatch>> {
        let id = DispatchId(handle.0);
        if let Some(launch) = self.launches.get(&id) {
            return Ok(launch.dispatch.clone());
        }
        let (queue, packet) =
            (process.get(handle, query::DISPATCH_QUEUE)?, process.get(handle, query::DISPATCH_PACKET)?);
        let entry = Pc(process.get(handle, query::DISPATCH_ENTRY)?);
        let kernel = code.object_at(entry).and_then(|object| object.kernel_at(entry));
        let dispatch = Arc::new(Dispatch {
            id,
            device,
            kernel: kernel.map_or_else(|| entry.to_string(), |(name, _)| name.to_owned()),
            entry,
            ordinal: self.ordinal(process, queue, packet, process.get(handle, query::DISPATCH_DESCRIPTOR)?),
            dimensions: process.get(handle, query::DISPATCH_DIMENSIONS)?.clamp(1, 3) as u8,
            global_size: process.get(handle, query::DISPATCH_GRID_SIZE)?.map(u64::from).into(),
            global_offset: Dim3::default(),
            group_size: process.get(handle, query::DISPATCH_GROUP_SIZE)?.map(|size| size.max(1).into()).into(),
            ..Dispatch::default()
        });
        let shared_size = process.get(handle, query::DISPATCH_SHARED_SIZE)?;
        let dynamic_start = kernel.map_or(shared_size, |(_, own)| own.min(shared_size));
        let launch = Launch {
            dispatch: dispatch.clone(),
            width,
            shared_size,
            dynamic_start,
            is_announced: false,
            queue,
            packet,
        };
        self.launches.insert(id, launch);
        Ok(dispatch)
    }

    pub fn forget_old(&mut self, is_resident: impl Fn(DispatchId) -> bool) {
        if let Some(&oldest) = self.launches.keys().nth_back(RECENT_LAUNCHES) {
            self.launches.retain(|&id, _| id > oldest || is_resident(id));
        }
    }

    /// What other queues have finished came first.
    fn ordinal(&mut self, process: &Process, queue: Handle, packet: u64, descriptor: u64) -> u64 {
        let is_other = |other: &Handle| *other != queue && process.get(*other, query::QUEUE_TYPE) == Ok(AQL_QUEUE);
        let queues = process.queues().inspect_err(|_| self.has_lost_count = true).unwrap_or_default();
        for other in queues.into_iter().filter(is_other) {
            let pending = process.pending_packets(other).ok();
            self.has_lost_count |= pending.and_then(|pending| self.count(process, other, pending.start)).is_none();
        }
        self.has_lost_count |= self.count(process, queue, packet.saturating_add(1)).is_none();
        let ordinal = self.rings.get(&queue).and_then(|ring| ring.ordinals.get(&packet)).copied();
        ordinal.unwrap_or_else(|| self.count_one(descriptor))
    }

    fn count_one(&mut self, descriptor: u64) -> u64 {
        *self.counts.entry(descriptor).and_modify(|count| *count += 1).or_insert(1)
    }

    /// Counts the packets before `end`. `None` if some could not be.
    fn count(&mut self, process: &Process, queue: Handle, end: u64) -> Option<()> {
        let start = self.rings.get(&queue).map_or(0, |ring| ring.next);
        if start >= end {
            return Some(());
        }
        self.rings.entry(queue).or_default().next = end;
        let address = process.get(queue, query::QUEUE_ADDRESS).ok()?;
        let slots = Some(process.get(queue, query::QUEUE_SIZE).ok()? / PACKET_SIZE).filter(|&slots| slots > 0)?;
        let oldest = process.pending_packets(queue).ok()?.end.max(end).saturating_sub(slots);
        for packet in start.max(oldest)..end {
            let mut descriptor = [0; 8];
            let field = address.wrapping_add(packet % slots * PACKET_SIZE + DESCRIPTOR_FIELD as u64);
            process.read(View::GLOBAL, field, &mut descriptor).ok()?;
            let ordinal = self.count_one(u64::from_le_bytes(descriptor));
            let ordinals = &mut self.rings.entry(queue).or_default().ordinals;
            ordinals.insert(packet, ordinal);
            if ordinals.len() > REMEMBERED_PACKETS {
                ordinals.pop_first();
            }
        }
        (oldest <= start).then_some(())
    }
}
