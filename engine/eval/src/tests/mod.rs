//! Tests that need no debug info. They run on one wave of 16 lanes, with a block of global memory.

mod arithmetic;
mod lanes;
mod syntax;
mod values;

use std::cell::Cell;
use std::sync::Arc;

use lanescope_symbols::Frame;
use lanescope_target::*;

use crate::{Checked, Error, Format, Reader, Scope, Site, Value, Values, Verdict, parse};

const BASE: u64 = 0x1000;

/// The second wave of group (1,0,0), in a launch of 16x8 with groups of 8x4. Its even lanes are active.
struct Gpu {
    wave: Wave,
    memory: Vec<u8>,
    reads: Cell<usize>,
}

impl Gpu {
    /// Memory holds the `int`s 100 to 163.
    fn new() -> Self {
        Self::with_memory((100..164).flat_map(i32::to_le_bytes).collect())
    }

    fn with_memory(memory: Vec<u8>) -> Self {
        let dispatch = Arc::new(Dispatch {
            id: DispatchId(9),
            device: DeviceId(0),
            kernel: "_ZTSN3app5ScaleE".into(),
            entry: Pc(0),
            ordinal: 3,
            dimensions: 2,
            global_size: Dim3::new(16, 8, 1),
            global_offset: Dim3::default(),
            group_size: Dim3::new(8, 4, 1),
            ..Dispatch::default()
        });
        let wave = Wave {
            placement: Some(Placement { dispatch, group: Dim3::new(1, 0, 0), index: 1 }),
            width: 16,
            live: LaneMask::below(16),
            active: LaneMask(0x5555),
            ..Wave::host_thread(WaveId(1), Pc(0), None)
        };
        Self { wave, memory, reads: Cell::new(0) }
    }

    fn reader(&self) -> Reader<'_> {
        Reader { state: self, wave: &self.wave, modules: &[] }
    }

    fn in_scope<T>(&self, action: impl FnOnce(&Scope) -> T) -> T {
        action(&Scope { state: self, wave: &self.wave, frame: &Frame::innermost(Pc(0)), lanes: self.wave.live })
    }

    fn run(&self, text: &str) -> Values {
        let checked = check(text).unwrap_or_else(|error| panic!("{text}: {error}"));
        self.in_scope(|scope| checked.run(scope))
    }

    fn test(&self, text: &str) -> Verdict {
        self.in_scope(|scope| check(text).unwrap().test(scope))
    }

    fn summary(&self, value: &Value) -> String {
        value.summary(&self.reader(), Format::default())
    }

    /// In lane 11, whose local id is (3,3,0).
    fn show(&self, text: &str) -> String {
        self.summary(&self.run(text).lane(Lane(11)))
    }

    #[track_caller]
    fn expect(&self, cases: &[(&str, &str)]) {
        for (text, expected) in cases {
            assert_eq!(self.show(text), *expected, "{text}");
        }
    }
}

impl Inspect for Gpu {
    fn read_register(&self, _: WaveId, lanes: LaneMask, _: Register) -> Column {
        Column::unavailable(lanes, Unavailable::NotSaved)
    }

    fn read_memory(&self, _: WaveId, lanes: LaneMask, _: Space, offsets: &[u64], size: usize) -> Column {
        self.reads.set(self.reads.get() + 1);
        let mut column = Column::new(size, lanes);
        for lane in lanes.iter() {
            let address = offsets[lane.index()];
            match self.memory.get(address.wrapping_sub(BASE) as usize..).and_then(|rest| rest.get(..size)) {
                Some(bytes) => column.slot(lane).copy_from_slice(bytes),
                None => column.fail(LaneMask::only(lane), Unavailable::Memory(address)),
            }
        }
        column
    }

    fn call_stacks(&self, _: WaveId) -> Option<Vec<CallStack>> {
        None
    }

    fn allocation(&self, _: Option<WaveId>, address: Address) -> Option<Allocation> {
        let (start, size) = (Address { offset: BASE, ..address }, self.memory.len() as u64);
        (BASE..BASE + size).contains(&address.offset).then_some(Allocation { start, size, space: Space::Global })
    }
}

fn check(text: &str) -> Result<Checked, Error> {
    parse(text)?.check(&Site { modules: &[], pc: Pc(0), inline_depth: 0, on_gpu: true })
}

#[track_caller]
fn expect_refusals(cases: &[(&str, &str)]) {
    for (text, part) in cases {
        let message = check(text).expect_err(text).to_string();
        assert!(message.contains(part), "{text}: {message}");
    }
}
