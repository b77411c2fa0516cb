//! Instructions that move values between lanes, or between registers that are picked as they run.

use super::instruction::{Instruction, Operand, Shuffle};
use super::opcodes::Cross;
use super::state::Registers;
use super::value::{LANES, Row, Type, blend};

/// Has each lane take the value of the lane that `source` names. Returns the lanes for which that one is among
/// `readable`. The others get zero.
fn gather(row: &mut Row, readable: u32, source: impl Fn(usize) -> Option<usize>) -> u32 {
    let (before, mut served) = (*row, 0);
    for (lane, value) in row.iter_mut().enumerate() {
        let source = source(lane).map(|source| source % LANES).filter(|source| readable >> source & 1 != 0);
        *value = source.map_or(0, |source| before[source]);
        served |= u32::from(source.is_some()) << lane;
    }
    served
}

/// Returns the lanes that may be written, or `None` for a pattern that does not exist.
pub fn shuffle(row: &mut Row, shuffle: Shuffle, word: u32, exec: u32) -> Option<u32> {
    let control = word as usize >> 8;
    if let Shuffle::Eights { from_inactive } = shuffle {
        gather(row, if from_inactive { u32::MAX } else { exec }, |lane| {
            Some(lane & !7 | control >> (lane % 8 * 3) & 7)
        });
        return Some(u32::MAX);
    }
    let (pattern, amount) = (control >> 4 & 0x1f, control & 15);
    if pattern == 0x13 || pattern > 0x16 {
        return None;
    }
    let served = gather(row, if word >> 18 & 1 != 0 { u32::MAX } else { exec }, |lane| {
        let place = lane % 16;
        let source = match pattern {
            0..0x10 => place & !3 | control >> (place % 4 * 2) & 3,
            0x10 => Some(place + amount).filter(|&source| source < 16)?,
            0x11 => place.checked_sub(amount)?,
            0x12 => (place + 16 - amount) % 16,
            0x14 => place ^ if amount == 0 { 15 } else { 7 },
            0x15 => amount,
            _ => place ^ amount,
        };
        Some(lane - place + source)
    });
    let unmasked =
        (0..32).fold(0, |lanes, lane| lanes | (word >> (28 + lane / 16) & word >> (24 + lane / 4 % 4) & 1) << lane);
    Some(if word >> 19 & 1 != 0 { unmasked } else { unmasked & served })
}

/// `None` if it names a register or a pattern that does not exist. It has then done nothing.
#[inline]
pub fn run(registers: &mut Registers, instruction: &Instruction, cross: Cross) -> Option<()> {
    let Instruction { destination, sources: [first, second, _, _], literal, .. } = *instruction;
    let lane = || registers.read(second, Type::B32, literal) as usize % LANES;
    match cross {
        Cross::ReadFirstLane | Cross::ReadLane => {
            let lane =
                if cross == Cross::ReadLane { lane() } else { registers.exec().trailing_zeros() as usize % LANES };
            registers.write(destination, Type::B32, registers.vector[first.vector()?][lane].into());
        }
        Cross::WriteLane => {
            let (lane, value) = (lane(), registers.read(first, Type::B32, literal));
            registers.vector[destination.vector()?][lane] = value as u32;
        }
        _ => return run_rare(registers, instruction, cross),
    }
    Some(())
}

fn run_rare(registers: &mut Registers, instruction: &Instruction, cross: Cross) -> Option<()> {
    let Instruction { mut destination, sources, literal, immediate, modifiers, .. } = *instruction;
    let [mut row, second, third] = [0, 1, 2].map(|index| registers.row(sources[index], Type::B32, literal, 0));
    let (exec, mut lanes) = (registers.exec(), registers.exec());
    match cross {
        Cross::PermuteRow { other } | Cross::PermuteRowByLane { other } => {
            let selector = |lane: usize| match cross {
                Cross::PermuteRow { .. } => [second[0], third[0]][lane / 8 % 2] >> (lane % 8 * 4),
                _ => second[lane],
            };
            let readable = if modifiers.high & 1 != 0 { u32::MAX } else { exec };
            let served = gather(&mut row, readable, |lane| {
                Some(lane & 16 ^ usize::from(other) << 4 | selector(lane) as usize & 15)
            });
            lanes &= if modifiers.high & 2 != 0 { u32::MAX } else { served };
        }
        Cross::Swizzle => {
            let pattern = Some(immediate as usize).filter(|&pattern| pattern < 0xc000)?;
            gather(&mut row, exec, |lane| {
                let by_bits = (lane & pattern | pattern >> 5) ^ pattern >> 10;
                Some(if pattern >> 15 == 0 { by_bits } else { lane & !3 | pattern >> (lane % 4 * 2) & 3 })
            });
        }
        Cross::Push | Cross::Pull { .. } => {
            let named = row.map(|address| address.wrapping_add_signed(immediate) as usize / 4 % LANES);
            row = second;
            match cross {
                Cross::Pull { from_inactive } => {
                    gather(&mut row, if from_inactive { u32::MAX } else { exec }, |lane| Some(named[lane]))
                }
                _ => gather(&mut row, exec, |lane| {
                    (0..LANES).rfind(|&sender| exec >> sender & 1 != 0 && named[sender] == lane)
                }),
            };
        }
        Cross::Swap => {
            let old = registers.vector[destination.vector()?];
            blend(&mut registers.vector[sources[0].vector()?], &old, exec);
        }
        Cross::Relative { source: moves_source, destination: moves_destination } => {
            let moved = |operand: Operand, moves: bool| {
                let end = if operand.vector().is_some() {
                    Operand::V0.index() + registers.vector.len()
                } else {
                    Operand::VCC.index()
                };
                let index = operand.index() + registers.word(Operand::M0) as usize;
                if moves { (index < end).then_some(Operand(index as u16)) } else { Some(operand) }
            };
            let (source, kind) = (moved(sources[0], moves_source)?, instruction.opcode.result);
            destination = moved(destination, moves_destination)?;
            if destination.vector().is_none() {
                registers.write(destination, kind, registers.read(source, kind, literal));
                return Some(());
            }
            row = registers.row(source, kind, literal, 0);
        }
        Cross::ReadFirstLane | Cross::ReadLane | Cross::WriteLane => return None,
    }
    blend(&mut registers.vector[destination.vector()?], &row, lanes);
    Some(())
}
