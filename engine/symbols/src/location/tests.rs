//! Checks the decoder and the machine against gimli's evaluator, which runs one lane at a time.

use gimli::{EvaluationResult, LittleEndian, Value, constants as dw};
use lanescope_target::{
    Address, Allocation, CallStack, Column, Image, ImageData, Inspect, Lane, LaneMask, ModuleId, Pc, Register, Space,
    Unavailable, WaveId,
};
use proptest::prelude::*;

use super::{Machine, decode};
use crate::{Frame, Module, Piece, Place, Places};

const LANES: LaneMask = LaneMask(0b1011_0110);
const BASE: u64 = 0x5000;
const CFA: u64 = 0x7000;

/// Each lane has its own registers and memory, and every seventh address is unreadable.
#[derive(Default)]
struct State {
    reads: std::cell::Cell<usize>,
}

fn register(lane: Lane, number: u64) -> u64 {
    (u64::from(lane.0) * number).wrapping_sub(4) % (u64::MAX - 1)
}

fn memory(lane: Lane, address: u64, size: usize) -> Option<u64> {
    let word = (address ^ u64::from(lane.0)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (address % 7 != 3).then_some(word >> (64 - 8 * size))
}

impl State {
    fn column(&self, lanes: LaneMask, size: usize, value: impl Fn(Lane) -> Option<u64>) -> Column {
        self.reads.update(|reads| reads + 1);
        let mut column = Column::new(size, lanes);
        for lane in lanes.iter() {
            match value(lane) {
                Some(value) => column.slot(lane).copy_from_slice(&value.to_le_bytes()[..size]),
                None => column.fail(LaneMask::only(lane), Unavailable::Memory(0)),
            }
        }
        column
    }
}

impl Inspect for State {
    fn read_register(&self, _: WaveId, lanes: LaneMask, Register(number): Register) -> Column {
        self.column(lanes, 8, |lane| Some(register(lane, number)))
    }

    fn read_memory(&self, _: WaveId, lanes: LaneMask, _: Space, offsets: &[u64], size: usize) -> Column {
        self.column(lanes, size, |lane| memory(lane, offsets[lane.index()], size))
    }

    fn call_stacks(&self, _: WaveId) -> Option<Vec<CallStack>> {
        None
    }

    fn allocation(&self, _: Option<WaveId>, _: Address) -> Option<Allocation> {
        None
    }
}

fn ours(bytes: &[u8], state: &State) -> Places {
    let data = ImageData::ElfFile(std::env::current_exe().unwrap());
    let module = Module::load(&Image { id: ModuleId(0), name: String::new(), base: BASE, data, sources: Vec::new() });
    let mut frame = Frame::innermost(Pc(0));
    frame.cfa = Some(CFA);
    Machine::new(&module.unwrap(), state, WaveId(0), &frame).evaluate(&decode(bytes, &()), Space::Generic, LANES)
}

/// `None` where the expression fails.
fn theirs(bytes: &[u8], lane: Lane) -> Option<Place> {
    let encoding = gimli::Encoding { address_size: 8, format: gimli::Format::Dwarf32, version: 5 };
    let mut evaluation = gimli::Expression(gimli::EndianSlice::new(bytes, LittleEndian)).evaluation(encoding);
    let mut result = evaluation.evaluate();
    loop {
        result = match result.ok()? {
            EvaluationResult::Complete => break,
            EvaluationResult::RequiresMemory { address, size, .. } => {
                evaluation.resume_with_memory(Value::Generic(memory(lane, address, size.into())?))
            }
            EvaluationResult::RequiresRegister { register: number, .. } => {
                evaluation.resume_with_register(Value::Generic(register(lane, number.0.into())))
            }
            EvaluationResult::RequiresCallFrameCfa => evaluation.resume_with_call_frame_cfa(CFA),
            EvaluationResult::RequiresRelocatedAddress(address) => {
                evaluation.resume_with_relocated_address(address + BASE)
            }
            other => panic!("no operation here asks for {other:?}"),
        };
    }
    let place = |piece: &gimli::Piece<_>| match piece.location {
        gimli::Location::Address { address } => Place::Memory(Address::generic(address)),
        gimli::Location::Register { register } => Place::Register { register: Register(register.0.into()), offset: 0 },
        gimli::Location::Value { value } => Place::Bytes(value.to_u64(u64::MAX).unwrap().to_le_bytes().into()),
        _ => Place::Unavailable(Unavailable::OptimizedOut),
    };
    let pieces = evaluation.result();
    let part = |piece| Piece {
        place: place(piece),
        bit_offset: piece.bit_offset.unwrap_or(0),
        bits: piece.size_in_bits.unwrap(),
    };
    Some(if pieces[0].size_in_bits.is_none() {
        place(&pieces[0])
    } else {
        Place::Pieces(pieces.iter().map(part).collect())
    })
}

fn operation() -> impl Strategy<Value = Vec<u8>> {
    #[rustfmt::skip]
    let plain = vec![
        dw::DW_OP_dup, dw::DW_OP_drop, dw::DW_OP_over, dw::DW_OP_swap, dw::DW_OP_rot, dw::DW_OP_abs, dw::DW_OP_and,
        dw::DW_OP_div, dw::DW_OP_minus, dw::DW_OP_mod, dw::DW_OP_mul, dw::DW_OP_neg, dw::DW_OP_not, dw::DW_OP_or,
        dw::DW_OP_plus, dw::DW_OP_shl, dw::DW_OP_shr, dw::DW_OP_shra, dw::DW_OP_xor, dw::DW_OP_eq, dw::DW_OP_ge,
        dw::DW_OP_gt, dw::DW_OP_le, dw::DW_OP_lt, dw::DW_OP_ne, dw::DW_OP_deref, dw::DW_OP_nop, dw::DW_OP_lit3,
        dw::DW_OP_call_frame_cfa,
    ];
    let with_byte = vec![dw::DW_OP_const1s, dw::DW_OP_constu, dw::DW_OP_consts, dw::DW_OP_plus_uconst, dw::DW_OP_breg2];
    prop_oneof![
        6 => prop::sample::select(plain).prop_map(|op| vec![op.0]),
        3 => (prop::sample::select(with_byte), 0..128_u8).prop_map(|(op, byte)| vec![op.0, byte]),
        1 => (1..=8_u8).prop_map(|size| vec![dw::DW_OP_deref_size.0, size]),
        1 => (0..3_u8).prop_map(|depth| vec![dw::DW_OP_pick.0, depth]),
        1 => any::<u32>().prop_map(|value| [&[dw::DW_OP_const4s.0][..], &value.to_le_bytes()].concat()),
        1 => any::<u32>().prop_map(|value| [&[dw::DW_OP_addr.0][..], &u64::from(value).to_le_bytes()].concat()),
    ]
}

/// Starts from three registers, and has a branch on which the lanes can part.
fn computation() -> impl Strategy<Value = Vec<u8>> {
    let run = || prop::collection::vec(operation(), 0..4).prop_map(|ops| ops.concat());
    (run(), run(), run(), run()).prop_map(|(before, otherwise, taken, after)| {
        let start = [dw::DW_OP_breg1.0, 0, dw::DW_OP_breg5.0, 0x7f, dw::DW_OP_bregx.0, 40, 1];
        let branch =
            [dw::DW_OP_breg1.0, 0, dw::DW_OP_lit1.0, dw::DW_OP_and.0, dw::DW_OP_bra.0, otherwise.len() as u8 + 3, 0];
        [&start[..], &before, &branch, &otherwise, &[dw::DW_OP_skip.0, taken.len() as u8, 0], &taken, &after].concat()
    })
}

fn failed(place: &Place) -> bool {
    match place {
        Place::Pieces(pieces) => pieces.iter().any(|piece| failed(&piece.place)),
        _ => matches!(place, Place::Unavailable(_)),
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn each_lane_gets_what_gimli_computes_for_it(
        computation in computation(),
        ending in prop::sample::select(vec![
            vec![],
            vec![dw::DW_OP_stack_value.0],
            vec![dw::DW_OP_piece.0, 4, dw::DW_OP_reg7.0, dw::DW_OP_bit_piece.0, 5, 3],
        ]),
    ) {
        let bytes = [computation, ending].concat();
        let places = ours(&bytes, &State::default());
        for lane in LANES.iter() {
            prop_assert_eq!(Some(places.get(lane)).filter(|place| !failed(place)), theirs(&bytes, lane).filter(|place| !failed(place)));
        }
    }
}

#[test]
fn a_register_or_a_slot_costs_one_read_for_all_lanes() {
    let state = State::default();
    let places = ours(&[dw::DW_OP_breg7.0, 4, dw::DW_OP_deref.0, dw::DW_OP_plus_uconst.0, 8], &state);
    assert!(matches!(places, Places::Memory { .. }));
    assert_eq!(state.reads.get(), 2);

    let halves = ours(&[dw::DW_OP_reg1.0, dw::DW_OP_piece.0, 4, dw::DW_OP_reg2.0, dw::DW_OP_piece.0, 4], &state);
    assert_eq!(halves.read(&state, WaveId(0), LANES, 0, 8).word(Lane(7)), Ok(10 << 32 | 3));
    assert_eq!(state.reads.get(), 4);
}

#[test]
fn intels_operations_pick_each_lanes_register_and_part_of_it() {
    // The register is 16 plus half the lane, and the part is its first or second half.
    let number = [0xed, dw::DW_OP_lit1.0, dw::DW_OP_shr.0, dw::DW_OP_plus_uconst.0, 16];
    let bit = [0xed, dw::DW_OP_lit1.0, dw::DW_OP_and.0, dw::DW_OP_const1u.0, 32, dw::DW_OP_mul.0];
    let (size, value) = ([dw::DW_OP_const1u.0, 32], [dw::DW_OP_stack_value.0]);
    let spellings = [
        [&number[..], &bit, &[0xfe, 32], &value].concat(),
        [&number[..], &[0xeb], &bit, &size, &[0xec], &value].concat(),
        [&number[..], &[0xeb], &bit, &size, &[0xef]].concat(),
    ];
    let state = State::default();
    let word = |bytes: &[u8], lane| ours(bytes, &state).read(&state, WaveId(0), LANES, 0, 4).word(lane);
    for lane in LANES.iter() {
        let whole = register(lane, 16 + u64::from(lane.0) / 2);
        for bytes in &spellings {
            assert_eq!(word(bytes, lane), Ok(whole >> (lane.0 % 2 * 32) & 0xffff_ffff), "{bytes:x?}");
        }
        assert_eq!(word(&[&number[..], &[0xeb, dw::DW_OP_lit4.0, 0xee]].concat(), lane), Ok(whole & 0xffff_ffff));
        let beyond = [dw::DW_OP_lit16.0, dw::DW_OP_const1u.0, 48, 0xfe, 32, dw::DW_OP_stack_value.0];
        assert!(word(&beyond, lane).is_err());
    }
}

#[test]
fn an_endless_expression_ends() {
    assert!(failed(&ours(&[dw::DW_OP_skip.0, 0xfd, 0xff], &State::default()).get(Lane(1))));
}
