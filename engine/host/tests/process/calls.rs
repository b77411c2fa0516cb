use std::cell::Cell;

use lanescope_target::RegisterClass::{Integer, Vector, X87};
use lanescope_target::{
    Argument, Backend, Call, Cause, Control, ExitStatus, Lane, Passing, RegisterClass, Result, Resume, WaveId,
};

use crate::rig::{CALLEES, Counter, Rig, symbol_in};

fn stopped(mode: &str) -> (Rig, WaveId) {
    let mut rig = Rig::launch_program(&CALLEES, &[mode]);
    for name in ["ready", "twice"] {
        rig.process.set_trap(symbol_in(&CALLEES, name), Counter::new(true)).unwrap();
    }
    let thread = rig.stop(Resume::All).id;
    (rig, thread)
}

fn registers(classes: &[RegisterClass], size: usize) -> Passing {
    Passing::Registers { classes: classes.to_vec(), size }
}

fn scalar(class: RegisterClass, bytes: &[u8]) -> Argument {
    Argument { bytes: bytes.to_vec(), passing: registers(&[class], bytes.len()) }
}

fn call_of(wave: WaveId, name: &str, arguments: Vec<Argument>, result: Passing) -> Call {
    Call { wave, lane: Lane(0), function: symbol_in(&CALLEES, name), arguments, result }
}

fn call_int(rig: &mut Rig, wave: WaveId, name: &str, abandon: &dyn Fn() -> bool) -> Result<Vec<u8>> {
    rig.process.call(&call_of(wave, name, Vec::new(), registers(&[Integer], 4)), abandon)
}

#[test]
fn every_way_of_passing_works_and_leaves_the_thread_as_it_was() {
    let (mut rig, wave) = stopped("");
    let mut call =
        |name, arguments, result| rig.process.call(&call_of(wave, name, arguments, result), &|| false).unwrap();
    let (int, long) = (registers(&[Integer], 4), registers(&[Integer], 8));
    assert_eq!(call("twice", vec![scalar(Integer, &21_i32.to_le_bytes())], int.clone()), 42_i32.to_le_bytes());
    let eight = (1..=8_i64).map(|digit| scalar(Integer, &digit.to_le_bytes())).collect();
    assert_eq!(call("digits", eight, long), 87_654_321_i64.to_le_bytes());
    assert_eq!(
        call("length", vec![Argument { bytes: b"lanes\0".into(), passing: Passing::Temporary }], int),
        5_i32.to_le_bytes()
    );

    let (pair, in_two) = (
        |count: i64, weight: f64| [count.to_le_bytes(), weight.to_le_bytes()].concat(),
        registers(&[Integer, Vector], 16),
    );
    let arguments =
        vec![Argument { bytes: pair(3, 1.5), passing: in_two.clone() }, scalar(Vector, &2_f32.to_le_bytes())];
    let scaled = call("scaled", arguments, in_two);
    assert_eq!((&scaled[..4], &scaled[8..]), (&6_i32.to_le_bytes()[..], &3_f64.to_le_bytes()[..]));

    let (row, in_memory) =
        (|items: [i64; 4]| items.map(i64::to_le_bytes).concat(), Passing::Memory { size: 32, alignment: 8 });
    assert_eq!(
        call("reversed", vec![Argument { bytes: row([1, 2, 3, 4]), passing: in_memory.clone() }], in_memory),
        row([4, 3, 2, 1])
    );

    let power_of_two = |exponent: u128| (1 << 63 | (0x3fff + exponent) << 64).to_le_bytes();
    assert_eq!(call("halved", vec![scalar(X87, &power_of_two(3))], registers(&[X87], 16))[..10], power_of_two(2)[..10]);

    let ten = (1..=10).map(|term| scalar(Vector, &f64::from(term).to_le_bytes()));
    let arguments = std::iter::once(scalar(Integer, &10_i32.to_le_bytes())).chain(ten).collect();
    assert_eq!(call("sum", arguments, registers(&[Vector], 8)), 55_f64.to_le_bytes());

    assert!(matches!(rig.process.waves().unwrap()[0].cause, Some(Cause::Trap(_))));
    assert_eq!(rig.finish(), ExitStatus::Code(0));
    assert_eq!((rig.printed("ready: "), rig.printed("calls: ")), (121, 1));
}

#[test]
fn a_waiting_signal_outlasts_a_call_that_faults_or_hangs() {
    for failing in ["crash", "hang"] {
        let (mut rig, wave) = stopped("signal");
        let asked = Cell::new(0);
        let abandon = || failing == "hang" && asked.replace(asked.get() + 1) > 20;
        let message = call_int(&mut rig, wave, failing, &abandon).unwrap_err().to_string();
        assert!(message.contains(if failing == "crash" { "no mapping at 0x8" } else { "abandoned" }), "{message}");
        rig.stop(Resume::All);
        assert_eq!(rig.finish(), ExitStatus::Code(0));
        assert_eq!((rig.printed("ready: "), rig.printed("handled: ")), (121, 42));
    }
}

#[test]
fn other_threads_run_when_the_callee_waits_for_them() {
    let (mut rig, wave) = stopped("locked");
    assert_eq!(call_int(&mut rig, wave, "take_lock", &|| false).unwrap(), 7_i32.to_le_bytes());
    assert_eq!(rig.finish(), ExitStatus::Code(0));
}
