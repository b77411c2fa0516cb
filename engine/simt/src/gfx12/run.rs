//! Running a wave, and the instructions that steer it.

use std::sync::atomic::Ordering;

use lanescope_target::{FindingKind, LaneMask, Note, Pc};

use super::access::Port;
use super::callee::RETURN_TO_DEBUGGER;
use super::checks::Checker;
use super::instruction::{Instruction, Operand};
use super::opcodes::{Condition, Control, Effect};
use super::state::{FRAME_POINTER, Frame, Registers, STACK_POINTER};
use super::text::Text;
use super::value::{Rows, Type};
use super::{alu, cross};
use crate::wave::{Context, Fault, Pause, WaveState};

const MAX_CALL_DEPTH: usize = 1 << 12;

/// A wave does not pause where no lane is active, as there would be nothing to show, except this often.
const IDLE_PAUSE: u64 = 1 << 16;

pub const ASSERTION: &str = "failed assertion";

pub fn run<const CHECKS: bool>(
    text: &Text,
    registers: &mut Registers,
    wave: &mut WaveState,
    context: &mut Context<'_>,
    traps: &[bool],
) -> Pause {
    let (mut rows, mut checker) = ([Rows::default(), Rows::default()], Checker::default());
    let pause = loop {
        let (op, is_seen) = (registers.op, registers.active != 0 || registers.pauses_anywhere);
        if traps[op as usize] && !wave.judged && is_seen {
            break Pause::Trap;
        }
        if context.fuel <= 0 && (is_seen || registers.clock.is_multiple_of(IDLE_PAUSE)) {
            break Pause::OutOfFuel;
        }
        let instruction = &text.instructions[op as usize];
        (registers.op, wave.paths.op) = (op + 1, op + 1);
        let outcome = match instruction.opcode.effect {
            _ if CHECKS && let Err(fault) = checker.check(text, op, registers, wave, context) => Err(fault),
            Effect::Nothing => Ok(false),
            Effect::Scalar(compute) => {
                alu::scalar(registers, instruction, compute);
                Ok(false)
            }
            Effect::Vector(compute) if alu::vector(registers, instruction, compute, &mut rows) => Ok(false),
            Effect::Cross(kind) if cross::run(registers, instruction, kind).is_some() => Ok(false),
            Effect::Transfer(transfer) => {
                Port { registers, wave, bus: &mut context.bus }.transfer(instruction, transfer).map(|()| false)
            }
            Effect::Control(kind) => control(text, registers, wave, context, instruction, kind),
            Effect::Missing | Effect::Vector(_) | Effect::Cross(_) => Err(unsupported(registers, instruction)),
        };
        match outcome {
            Err(mut fault) => {
                let guilty = fault.0.lanes & active(registers);
                (registers.op, fault.0.lanes) = (op, if guilty.is_empty() { active(registers) } else { guilty });
                break Pause::Fault(fault);
            }
            Ok(is_blocked) => {
                (context.fuel, registers.clock, wave.judged) = (context.fuel - 1, registers.clock + 1, false);
                if is_blocked {
                    registers.op = op;
                    break Pause::Blocked;
                }
            }
        }
        if instruction.steers {
            registers.steer(op);
        }
    };
    registers.publish(&mut wave.paths, matches!(pause, Pause::Blocked));
    pause
}

fn active(registers: &Registers) -> LaneMask {
    LaneMask(if registers.active == 0 { registers.live } else { registers.active }.into())
}

#[cold]
fn unsupported(registers: &Registers, instruction: &Instruction) -> Fault {
    let name =
        if let Effect::Missing = instruction.opcode.effect { instruction.mnemonic() } else { instruction.text() };
    Fault::new(active(registers), format!("unsupported instruction: the built-in GPU cannot run `{name}`"))
}

/// True if the wave has ended or waits at a barrier.
fn control(
    text: &Text,
    registers: &mut Registers,
    wave: &mut WaveState,
    context: &mut Context<'_>,
    instruction: &Instruction,
    kind: Control,
) -> Result<bool, Fault> {
    let (immediate, next) = (instruction.immediate, text.pc(registers.op).0);
    match kind {
        Control::Branch(condition) => {
            let is_taken = match condition {
                Condition::Always => true,
                Condition::Scc(wanted) => registers.scc == wanted,
                Condition::AnyVcc(wanted) => (registers.word(Operand::VCC) != 0) == wanted,
                Condition::AnyExec(wanted) => (registers.exec() != 0) == wanted,
            };
            if is_taken {
                registers.op = instruction.literal;
            }
        }
        Control::GetPc => registers.write(instruction.destination, Type::B64, next),
        Control::SetPc if registers.read(instruction.sources[0], Type::B64, 0) == RETURN_TO_DEBUGGER => {
            registers.live = 0;
            return Ok(true);
        }
        Control::SetPc | Control::SwapPc => {
            let depth = registers.frames.len();
            jump(text, registers, instruction, kind == Control::SwapPc)?;
            let (has_returned, pointer) = (registers.frames.len() < depth, registers.word(STACK_POINTER));
            if let (true, Some(shadow), Some(stack)) = (has_returned, &mut registers.shadow, wave.columns.doubts_mut())
            {
                shadow.free_stack(pointer, stack);
            }
            if context.bus.observer.follows_calls() {
                registers.publish(&mut wave.paths, false);
            }
            registers.write(instruction.destination, Type::B64, next);
        }
        Control::Barrier => return arrive(text, registers).map(|()| true),
        Control::End => {
            for (_, complaint) in registers.hostcall.take().into_iter().flat_map(|mailbox| mailbox.complaints) {
                context.output.print(context.group, format!("{complaint}\n").as_bytes());
            }
            registers.live = 0;
            return Ok(true);
        }
        // The debugger's trap, 3, does nothing where no debugger has asked for it.
        Control::Trap if immediate == 3 => {}
        Control::Trap => return Err(trap(registers)),
        // A wave sleeps while it waits for the host's answer.
        Control::Sleep => {
            let printed = registers.hostcall.as_mut().map_or(Ok(Vec::new()), |mailbox| mailbox.serve());
            context.output.print(context.group, &printed.map_err(|cause| Fault::new(active(registers), cause))?);
        }
        Control::Fence(_) => std::sync::atomic::fence(Ordering::SeqCst),
        Control::RoundMode if immediate == 0 => {}
        Control::DenormalMode if matches!(immediate, 12 | 15) => registers.flushes = immediate == 12,
        // Clocks count the wave's instructions, so that every run is the same.
        Control::GetRegister if matches!(immediate & 0x3f, 29 | 30) => {
            let word = registers.clock >> (32 * ((immediate & 0x3f) - 29)) & 0xffff_ffff;
            let field = super::maths::field(word, immediate as u32 >> 6 & 31, (immediate as u32 >> 11 & 31) + 1);
            registers.write(instruction.destination, Type::B32, field);
        }
        Control::Ask if immediate == 0x83 => {
            registers.write(instruction.destination, instruction.opcode.result, registers.clock)
        }
        Control::RoundMode | Control::DenormalMode | Control::GetRegister | Control::Ask => {
            return Err(unsupported(registers, instruction));
        }
    }
    Ok(false)
}

/// Hardware passes a barrier without the lanes that are off. That is harmless if they are on their way to the end.
fn arrive(text: &Text, registers: &mut Registers) -> Result<(), Fault> {
    let (off, here) = (registers.live & !registers.active, registers.op - 1);
    match &mut registers.absent {
        Some((absent, stack)) if *absent & registers.active != 0 => {
            let lanes = LaneMask((*absent & registers.active).into());
            let description =
                format!("divergent barrier: {} of the wave's work-items missed an earlier one", lanes.count());
            let mut fault = Fault::new(lanes, description).of_kind(FindingKind::Barrier);
            fault.0.notes.push(Note { text: "The rest passed one".into(), on_host: false, stack: stack.clone() });
            return Err(fault);
        }
        Some((absent, _)) => *absent |= off,
        None if off != 0 && registers.active != 0 => {
            let returns = registers.frames.iter().rev().map(|frame| frame.op + 1);
            registers.absent = Some((off, std::iter::once(here).chain(returns).map(|op| text.pc(op)).collect()));
        }
        None => {}
    }
    Ok(())
}

fn jump(text: &Text, registers: &mut Registers, instruction: &Instruction, is_call: bool) -> Result<(), Fault> {
    let target = Pc(registers.read(instruction.sources[0], Type::B64, instruction.literal));
    if !is_call && let Some(caller) = registers.frames.pop_if(|caller| text.pc(caller.op + 1) == target) {
        registers.op = caller.op + 1;
        return Ok(());
    }
    let refuse = |cause: String| Err(Fault::new(active(registers), cause));
    let Some(op) = text.op_at(target) else {
        return refuse(format!("invalid jump to {target}, where the code object has no instruction"));
    };
    if is_call {
        if registers.frames.len() == MAX_CALL_DEPTH {
            return refuse(format!("stack overflow: calls are {MAX_CALL_DEPTH} deep"));
        }
        let (stack_pointer, frame_pointer) = (registers.word(STACK_POINTER), registers.word(FRAME_POINTER));
        registers.frames.push(Frame { op: registers.op - 1, stack_pointer, frame_pointer, exec: registers.active });
    }
    registers.op = op as u32;
    Ok(())
}

#[cold]
fn trap(registers: &Registers) -> Fault {
    let lanes = active(registers);
    let lowest = lanes.lowest().unwrap_or_default().index();
    let complaint =
        registers.hostcall.iter().flat_map(|mailbox| &mailbox.complaints).rfind(|(lane, _)| *lane == lowest);
    let otherwise = || "trap: the kernel aborted, or came to code that should be unreachable".to_owned();
    Fault::new(lanes, complaint.map_or_else(otherwise, |(_, text)| format!("{ASSERTION}: {text}")))
}
