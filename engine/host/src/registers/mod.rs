//! The registers of x86-64, by the DWARF numbers of the System V ABI.
//!
//! DWARF gives a vector register one number at every width, and that number reads as the widest. Narrower views have
//! numbers of our own.

mod general;
mod xsave;

use std::collections::HashMap;

use lanescope_target::{Error, Pc, Register, RegisterGroup, RegisterInfo, RegisterKind, Result};
use libc::user_regs_struct;

use general::{Field, GENERAL, SEGMENTS};
pub use general::{fingerprint, from_note, restarted};
use xsave::{Component, Part};
pub use xsave::{Layout, float_slot, vector_slot, write as write_extended};

pub const RIP: Register = Register(16);
/// DWARF has no number for it. Expressions know it by this one.
const SSP: u64 = 0xfff;
const FIRST_VIEW: u64 = 0x1000;
/// As many return addresses as a default stack of 8 MiB could hold.
pub const MAX_SHADOW_STACK: u64 = 8 << 20;

#[derive(Clone)]
pub enum Location {
    /// The low bytes of a field.
    General(Field, usize),
    /// Pieces of the XSAVE area, lowest first.
    Extended(Vec<Part>),
    ShadowStackPointer,
}

/// Where one thread's registers come from.
pub trait Source {
    fn general(&self) -> user_regs_struct;
    fn extended(&self) -> Result<Vec<u8>>;
    /// `None` unless the thread has a shadow stack.
    fn shadow_stack_pointer(&self) -> Option<u64>;
}

/// The registers that one processor has.
#[derive(Default)]
pub struct Catalogue {
    groups: Vec<RegisterGroup>,
    locations: HashMap<Register, Location>,
}

const SHADOW_GROUP: &str = "CET";

impl Catalogue {
    pub fn new(layout: &Layout) -> Self {
        let mut all = Self::default();
        for (group, rows) in [("General", &GENERAL[..]), ("Segments", &SEGMENTS)] {
            for (name, number, field) in rows {
                all.add_bits(group, name, Some(*number), Location::General(*field, 8));
            }
        }
        for (name, _, field) in &GENERAL[..16] {
            for (name, size) in general::narrow_names(name).into_iter().zip([4, 2, 1]) {
                all.add_bits("Narrow", &name, None, Location::General(*field, size));
            }
        }
        all.add_vectors(layout);
        all.add_legacy();
        all.add_extensions(layout);
        all.add_bits(SHADOW_GROUP, "ssp", Some(SSP), Location::ShadowStackPointer);
        all
    }

    fn add_vectors(&mut self, layout: &Layout) {
        for index in 0..32 {
            let Some(parts) = layout.vector(index) else { continue };
            let number = if index < 16 { 17 + index } else { 67 + index - 16 } as u64;
            for (count, (group, letter)) in (1..=parts.len()).zip([("SSE", 'x'), ("AVX", 'y'), ("AVX-512", 'z')]) {
                let (number, location) = ((count == parts.len()).then_some(number), parts[..count].to_vec());
                self.add(
                    group,
                    &format!("{letter}mm{index}"),
                    number,
                    Location::Extended(location),
                    RegisterKind::Float,
                    4,
                );
            }
        }
    }

    fn add_legacy(&mut self) {
        let at = |component, range| Location::Extended(vec![Part { component, range }]);
        self.add_bits("SSE", "mxcsr", Some(64), at(Component::Sse, 24..28));
        for index in 0..8 {
            let slot = float_slot(index);
            let location = at(Component::X87, slot.start..slot.start + 10);
            self.add("x87", &format!("st{index}"), Some(33 + index as u64), location, RegisterKind::Float, 10);
            self.locations.insert(Register(41 + index as u64), at(Component::X87, slot.start..slot.start + 8));
        }
        self.add_bits("x87", "fcw", Some(65), at(Component::X87, 0..2));
        self.add_bits("x87", "fsw", Some(66), at(Component::X87, 2..4));
    }

    fn add_extensions(&mut self, layout: &Layout) {
        let mut add = |group, name: &str, number: Option<usize>, component, offset, size: usize| {
            let Some(part) = layout.part(component, offset, size) else { return };
            let (number, location) = (number.map(|number| number as u64), Location::Extended(vec![part]));
            self.add(group, name, number, location, RegisterKind::Bits, if size > 8 { 1 } else { size });
        };
        for index in 0..8 {
            add("AVX-512", &format!("k{index}"), Some(118 + index), Component::Masks, 8 * index, 8);
            add("AMX", &format!("tmm{index}"), Some(146 + index), Component::TileData, 1024 * index, 1024);
        }
        add("AMX", "tilecfg", Some(154), Component::TileConfig, 0, 64);
        for index in 0..16 {
            let name = format!("r{}", 16 + index);
            add("APX", &name, Some(130 + index), Component::Apx, 8 * index, 8);
            for (name, size) in general::narrow_names(&name).into_iter().zip([4, 2, 1]) {
                add("Narrow", &name, None, Component::Apx, 8 * index, size);
            }
        }
    }

    fn add_bits(&mut self, group: &str, name: &str, number: Option<u64>, location: Location) {
        let size = location.size();
        self.add(group, name, number, location, RegisterKind::Bits, size);
    }

    fn add(
        &mut self,
        group: &str,
        name: &str,
        number: Option<u64>,
        location: Location,
        kind: RegisterKind,
        element_size: usize,
    ) {
        let register = Register(number.unwrap_or(FIRST_VIEW + self.locations.len() as u64));
        let info = RegisterInfo {
            register,
            name: name.to_owned(),
            size: location.size(),
            kind,
            element_size,
            per_lane: false,
        };
        self.locations.insert(register, location);
        match self.groups.iter_mut().find(|known| known.name == group) {
            Some(group) => group.registers.push(info),
            None => self.groups.push(RegisterGroup { name: group.to_owned(), registers: vec![info] }),
        }
    }

    pub fn groups(&self, has_shadow_stack: bool) -> Vec<RegisterGroup> {
        self.groups.iter().filter(|group| has_shadow_stack || group.name != SHADOW_GROUP).cloned().collect()
    }

    pub fn locate(&self, register: Register) -> Result<&Location> {
        let absent = || Error::Unsupported(format!("this processor has no DWARF register {}", register.0));
        self.locations.get(&register).ok_or_else(absent)
    }

    pub fn read(&self, register: Register, source: &impl Source) -> Result<Vec<u8>> {
        match self.locate(register)? {
            Location::General(field, size) => Ok(field(&mut source.general()).to_le_bytes()[..*size].to_vec()),
            Location::Extended(parts) => xsave::read(&source.extended()?, parts),
            Location::ShadowStackPointer => Ok(shadow_stack_pointer(source)?.to_le_bytes().to_vec()),
        }
    }
}

impl Location {
    fn size(&self) -> usize {
        match self {
            Self::General(_, size) => *size,
            Self::Extended(parts) => parts.iter().map(|part| part.range.len()).sum(),
            Self::ShadowStackPointer => 8,
        }
    }
}

pub fn shadow_stack_pointer(source: &impl Source) -> Result<u64> {
    source.shadow_stack_pointer().ok_or_else(|| {
        Error::Unsupported(
            "this thread has no shadow stack; that takes a processor and kernel with CET, a program built with \
             -fcf-protection, and GLIBC_TUNABLES=glibc.cpu.hwcaps=SHSTK"
                .into(),
        )
    })
}

/// Leaves out the tokens, marked by their top bit, that the kernel pushes for a signal.
pub fn return_addresses(shadow_stack: &[u8]) -> Vec<Pc> {
    let words = shadow_stack.as_chunks().0.iter().map(|word| i64::from_le_bytes(*word));
    words.filter(|word| *word > 0).map(|word| Pc(word as u64)).collect()
}
