//! The driver's register sets, and the numbers that Intel's DWARF gives their registers.

use lanescope_target::{Register, RegisterGroup, RegisterInfo, RegisterKind};

use crate::api::RegisterSet;

/// A register as the driver names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Name {
    pub set: u32,
    pub index: u32,
}

const GRF: u32 = 1;
const CHANNEL_ENABLE: u32 = 4;
const STATE: u32 = 5;
const CONTROL: u32 = 6;
pub const BASES: u32 = 11;
const DEBUG: u32 = 12;

pub const R0: Name = Name { set: GRF, index: 0 };
pub const CE: Name = Name { set: CHANNEL_ENABLE, index: 0 };
pub const SR0: Name = Name { set: STATE, index: 0 };
pub const CR0: Name = Name { set: CONTROL, index: 0 };
pub const DBG0: Name = Name { set: DEBUG, index: 0 };
pub const GENERAL_STATE_BASE: Name = Name { set: BASES, index: 0 };
pub const INSTRUCTION_BASE: Name = Name { set: BASES, index: 4 };

/// The instruction pointer is no register of the driver's, but these bytes of cr0.
pub const IP: Register = Register(0);
pub const IP_BYTES: std::ops::Range<usize> = 8..12;

/// Each set with its prefix and the DWARF numbers that it has.
const SETS: [(u32, &str, std::ops::Range<u64>); 14] = [
    (GRF, "r", 16..272),
    (2, "a", 272..288),
    (3, "f", 288..304),
    (CHANNEL_ENABLE, "ce", 1..2),
    (STATE, "sr", 0..0),
    (CONTROL, "cr", 0..0),
    (7, "tdr", 0..0),
    (8, "acc", 304..320),
    (9, "mme", 320..336),
    (10, "sp", 0..0),
    (DEBUG, "dbg", 0..0),
    (13, "fc", 0..0),
    (14, "msg", 0..0),
    (18, "s", 0..0),
];

/// In the driver's order.
const BASE_NAMES: [(&str, Option<u64>); 9] = [
    ("genstbase", Some(7)),
    ("sustbase", Some(8)),
    ("dynbase", None),
    ("iobase", None),
    ("isabase", None),
    ("blsustbase", Some(9)),
    ("blsastbase", Some(10)),
    ("btbase", Some(5)),
    ("scrbase", Some(6)),
];

/// A register that DWARF lacks is numbered by its set, above these bits, and its index.
const INDEX_BITS: u32 = 16;

impl Name {
    pub fn of(register: Register) -> Option<Self> {
        let in_set = SETS.iter().find(|(.., numbers)| numbers.contains(&register.0));
        let in_set = in_set.map(|(set, _, numbers)| Self { set: *set, index: (register.0 - numbers.start) as u32 });
        let base = BASE_NAMES.iter().position(|(_, number)| *number == Some(register.0));
        let own = u32::try_from(register.0 >> INDEX_BITS).ok().filter(|set| *set > 0);
        in_set
            .or(base.map(|index| Self { set: BASES, index: index as u32 }))
            .or(own.map(|set| Self { set, index: u32::from(register.0 as u16) }))
    }

    fn number(self, dwarf: Option<u64>) -> Register {
        Register(dwarf.unwrap_or(u64::from(self.set) << INDEX_BITS | u64::from(self.index)))
    }
}

/// The first of the registers that a thread cannot be read without, if one is missing or too small.
pub fn lacking(sets: &[RegisterSet]) -> Option<&'static str> {
    let needed = [("r0", R0, 32), ("ce", CE, 4), ("sr0", SR0, 12), ("cr0", CR0, 12), ("isabase", INSTRUCTION_BASE, 8)];
    let has = |name: Name, size| {
        let is_known = |set: &RegisterSet| set.kind != BASES || set.version == 0;
        sets.iter().any(|set| set.kind == name.set && set.count > name.index && set.size >= size && is_known(set))
    };
    needed.into_iter().find(|(_, name, size)| !has(*name, *size)).map(|(text, ..)| text)
}

pub fn groups(sets: &[RegisterSet]) -> Vec<RegisterGroup> {
    let info = |register: Register, name, size: usize, element_size: usize| RegisterInfo {
        register,
        name,
        size,
        kind: if Name::of(register).is_some_and(|name| name.set == GRF) {
            RegisterKind::Integer
        } else {
            RegisterKind::Bits
        },
        element_size: element_size.min(size),
        per_lane: false,
    };
    let (mut general, mut architectural, mut derived) = (Vec::new(), Vec::new(), vec![info(IP, "ip".into(), 4, 4)]);
    for set in sets {
        let names = (0..set.count).map(|index| Name { set: set.kind, index });
        if set.kind == BASES {
            let base = |(name, (text, dwarf)): (Name, (&str, _))| info(name.number(dwarf), text.into(), set.size, 8);
            derived.extend(names.zip(BASE_NAMES).map(base));
        } else if let Some((_, prefix, numbers)) = SETS.iter().find(|(kind, ..)| *kind == set.kind) {
            let group = if set.kind == GRF { &mut general } else { &mut architectural };
            group.extend(names.map(|name| {
                let text = if name == CE { (*prefix).to_owned() } else { format!("{prefix}{}", name.index) };
                info(name.number(numbers.clone().nth(name.index as usize)), text, set.size, 4)
            }));
        }
    }
    let groups = [("grf", general), ("arf", architectural), ("virtual", derived)];
    groups.map(|(name, registers)| RegisterGroup { name: name.into(), registers }).into()
}
