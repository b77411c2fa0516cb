//! Text, checked and run in the frames of real programs whose memory is noise.

use std::sync::Arc;

use lanescope_eval::{Expression, Format, Reader, Scope, Site, Value, complete, kernel_name, locals, parse};
use lanescope_symbols::{Module, unwind};
use lanescope_target::{
    Address, Allocation, CallStack, Column, Inspect, Lane, LaneMask, Pc, Register, Space, Unavailable, Wave, WaveId,
};

use crate::images::{fixture, load, stops_in};
use crate::{Target, patches};

const MEMORY_SIZE: u64 = 1 << 16;

/// Each word is a small number, an address in the memory, or anything, as in variables that are not yet assigned.
struct Noise;

fn word(address: u64) -> u64 {
    let hash = address.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(23);
    match hash % 8 {
        0 => hash,
        1 | 2 => hash >> 61,
        _ => (hash % MEMORY_SIZE) & !7,
    }
}

impl Inspect for Noise {
    fn read_register(&self, wave: WaveId, lanes: LaneMask, Register(number): Register) -> Column {
        let address = (number % 64..).map(|index| index * 8).find(|&at| (1024..MEMORY_SIZE).contains(&word(at / 8)));
        self.read_memory(wave, lanes, Space::Generic, &[address.unwrap(); 64], 8)
    }

    fn read_memory(&self, _: WaveId, lanes: LaneMask, _: Space, offsets: &[u64], size: usize) -> Column {
        let mut column = Column::new(size, lanes);
        for lane in lanes.iter() {
            let start = offsets[lane.index()];
            if start.saturating_add(size as u64) > MEMORY_SIZE {
                column.fail(LaneMask::only(lane), Unavailable::Memory(start));
                continue;
            }
            for (byte, at) in column.slot(lane).iter_mut().zip(start..) {
                *byte = word(at / 8).to_le_bytes()[at as usize % 8];
            }
        }
        column
    }

    fn call_stacks(&self, _: WaveId) -> Option<Vec<CallStack>> {
        None
    }

    fn allocation(&self, _: Option<WaveId>, _: Address) -> Option<Allocation> {
        None
    }
}

fn at<T>(module: &Arc<Module>, pc: Pc, work: impl FnOnce(&Site, &Scope, &Reader) -> T) -> T {
    let (modules, wave) = (std::slice::from_ref(module), &Wave::host_thread(WaveId(1), pc, None));
    let frame = &unwind(modules, &Noise, wave, 2)[0];
    work(
        &Site { modules, pc, inline_depth: 0, on_gpu: false },
        &Scope { state: &Noise, wave, frame, lanes: wave.live },
        &Reader { state: &Noise, wave, modules },
    )
}

fn look_at(value: &Value, reader: &Reader, depth: u32) {
    let _ = (value.type_name(), value.summary(reader, Format::default()), value.shape(reader));
    let _ = (value.extent(reader), value.number(reader));
    if depth > 0 {
        value.children(reader, 0..3).iter().for_each(|child| look_at(&child.value, reader, depth - 1));
    }
}

pub fn show_locals(module: &Arc<Module>, pc: Pc) {
    at(module, pc, |site, scope, reader| {
        locals(site, scope).iter().for_each(|local| look_at(&local.values.lane(Lane(0)), reader, 1));
    });
}

fn evaluate(text: &str, site: &Site, scope: &Scope, reader: &Reader) -> Option<()> {
    let _ = (complete(site, text), kernel_name(text));
    let expression = parse(text).ok()?;
    let value = |expression: &Expression| {
        let checked = expression.check(site).ok()?;
        checked.test(scope);
        Some(checked.run(scope).lane(Lane(0)))
    };
    let _ = (expression.spread(), expression.check_with_calls(site));
    match expression.assignment() {
        Some((target, source)) => drop(value(&target)?.assign(reader, &value(&source)?)),
        None => value(&expression).inspect(|value| look_at(value, reader, 2))?.array(reader).map(drop).ok()?,
    }
    Some(())
}

pub fn target() -> Target {
    let programs = [
        ("host/values-gcc-5", "values.c"),
        ("host/objects-clang-5", "objects.cpp"),
        ("host/library-gcc", "library.cpp"),
        ("host/arrays", "arrays.f90"),
        ("host/modern", "modern.f90"),
    ];
    let mut places = Vec::new();
    for (program, source) in programs {
        let module = load(&fixture(program)).unwrap();
        let stops = stops_in(&module, source).into_iter().filter(|&pc| module.locals(pc, 0).len() > 2);
        places.extend(stops.map(|pc| (module.clone(), pc, module.locals(pc, 0))));
    }
    Box::new(move |input| {
        let ((module, pc, locals), text) = patches::choose(&places, input);
        // The fuzzer would not guess the names.
        let spell = |&byte: &u8| match byte.checked_sub(0xe0) {
            Some(index) => locals[usize::from(index) % locals.len()].name.as_bytes().to_vec(),
            None => vec![byte],
        };
        let text: Vec<u8> = text.iter().flat_map(spell).collect();
        at(module, *pc, |site, scope, reader| evaluate(&String::from_utf8_lossy(&text), site, scope, reader));
    })
}
