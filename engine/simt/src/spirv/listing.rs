//! One instruction as text, for the disassembly view and for messages.

use lanescope_spirv::{Instruction, Op};
use spirv::OpenclStd100Op as Std;

/// Such as `%12 = IAdd %4 %10 %11`, where the first operand is the result's type. `is_opencl_std` says whether an id
/// is the import of OpenCL.std.
pub fn text(instruction: &Instruction<'_>, is_opencl_std: impl Fn(u32) -> bool) -> String {
    let Some(op) = instruction.op() else {
        return spell(format!("Opcode{}", instruction.opcode), instruction.operands, |_| true);
    };
    match (op, instruction.operands) {
        (Op::Label, [result]) => format!("%{result} = Label"),
        (Op::ExtInst, [kind, result, set, number, operands @ ..]) => {
            let function = Std::from_u32(*number).filter(|_| is_opencl_std(*set));
            let head = match function {
                Some(function) => format!("%{result} = OpenCL.{function:?} %{kind}"),
                None => format!("%{result} = ExtInst %{kind} %{set} {number}"),
            };
            spell(head, operands, |index| function.is_some_and(ends_in_literal) && index + 1 == operands.len())
        }
        (_, [kind, result, operands @ ..]) if has_result(op) => {
            spell(format!("%{result} = {op:?} %{kind}"), operands, |index| is_literal(op, index))
        }
        (_, operands) => spell(format!("{op:?}"), operands, |index| is_literal(op, index)),
    }
}

fn spell(head: String, operands: &[u32], is_literal: impl Fn(usize) -> bool) -> String {
    let words = operands.iter().enumerate();
    words.fold(head, |text, (index, word)| text + if is_literal(index) { " " } else { " %" } + &word.to_string())
}

/// For the instructions that a kernel's functions can hold.
fn has_result(op: Op) -> bool {
    !matches!(
        op,
        Op::Line
            | Op::Store
            | Op::CopyMemory
            | Op::CopyMemorySized
            | Op::ImageWrite
            | Op::ControlBarrier
            | Op::MemoryBarrier
            | Op::MemoryNamedBarrier
            | Op::ControlBarrierArriveINTEL
            | Op::ControlBarrierWaitINTEL
            | Op::AtomicStore
            | Op::AtomicFlagClear
            | Op::LoopMerge
            | Op::LoopControlINTEL
            | Op::SelectionMerge
            | Op::BranchConditional
            | Op::Switch
            | Op::LifetimeStart
            | Op::LifetimeStop
            | Op::GroupWaitEvents
            | Op::CommitReadPipe
            | Op::CommitWritePipe
            | Op::GroupCommitReadPipe
            | Op::GroupCommitWritePipe
            | Op::SetUserEventStatus
            | Op::CaptureEventProfilingInfo
            | Op::SubgroupBlockWriteINTEL
            | Op::SubgroupImageBlockWriteINTEL
    )
}

/// `index` counts from after the result.
fn is_literal(op: Op, index: usize) -> bool {
    const GROUP_REDUCTIONS: [(Op, Op); 4] = [
        (Op::GroupIAdd, Op::GroupSMax),
        (Op::GroupNonUniformBallotBitCount, Op::GroupNonUniformBallotBitCount),
        (Op::GroupNonUniformIAdd, Op::GroupNonUniformLogicalXor),
        (Op::GroupIMulKHR, Op::GroupLogicalXorKHR),
    ];
    match op {
        Op::Function | Op::Variable => index == 0,
        Op::LoopControlINTEL => true,
        Op::Line
        | Op::Load
        | Op::CompositeExtract
        | Op::SelectionMerge
        | Op::LifetimeStart
        | Op::LifetimeStop
        | Op::GenericCastToPtrExplicit => index >= 1,
        Op::Store | Op::CopyMemory | Op::CompositeInsert | Op::VectorShuffle | Op::LoopMerge => index >= 2,
        Op::CopyMemorySized | Op::BranchConditional => index >= 3,
        // The width of the cases is not in the instruction. This is right for selectors of up to 32 bits.
        Op::Switch => index >= 2 && index.is_multiple_of(2),
        _ => index == 1 && GROUP_REDUCTIONS.iter().any(|&(first, last)| (first..=last).contains(&op)),
    }
}

/// A vector length or a rounding mode.
fn ends_in_literal(function: Std) -> bool {
    matches!(
        function,
        Std::vloadn
            | Std::vload_halfn
            | Std::vloada_halfn
            | Std::vstore_half_r
            | Std::vstore_halfn_r
            | Std::vstorea_halfn_r
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_literals_and_results_are_told_apart() {
        let cases: &[(u32, &[u32], &str)] = &[
            (Op::IAdd as u32, &[4, 12, 10, 11], "%12 = IAdd %4 %10 %11"),
            (Op::Store as u32, &[7, 8, 2, 4], "Store %7 %8 2 4"),
            (Op::Label as u32, &[3], "%3 = Label"),
            (Op::Branch as u32, &[3], "Branch %3"),
            (Op::Switch as u32, &[5, 6, 1, 7], "Switch %5 %6 1 %7"),
            (Op::GroupFAdd as u32, &[4, 9, 2, 0, 8], "%9 = GroupFAdd %4 %2 0 %8"),
            (Op::ExtInst as u32, &[4, 9, 1, 61, 8], "%9 = OpenCL.sqrt %4 %8"),
            (Op::ExtInst as u32, &[4, 9, 1, 171, 7, 8, 4], "%9 = OpenCL.vloadn %4 %7 %8 4"),
            (Op::ExtInst as u32, &[4, 9, 2, 28, 8], "%9 = ExtInst %4 %2 28 %8"),
            (Op::ExtInst as u32, &[4], "ExtInst %4"),
            (60000, &[1, 2], "Opcode60000 1 2"),
        ];
        for &(opcode, operands, expected) in cases {
            assert_eq!(text(&Instruction { offset: 0, opcode: opcode as u16, operands }, |set| set == 1), expected);
        }
    }
}
