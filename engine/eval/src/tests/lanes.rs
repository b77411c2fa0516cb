use proptest::prelude::*;

use super::*;
use crate::{Number, summarise};

#[test]
fn ids_follow_from_the_wave_table_in_every_vendors_spelling() {
    let gpu = Gpu::new();
    gpu.expect(&[
        ("$lane", "11"),
        ("$active_mask", "0x5555"),
        ("$local", "{3, 3, 0}"),
        ("$global", "{11, 3, 0}"),
        ("$_thread_workgroup", "{1, 0, 0}"),
        ("blockIdx.x * blockDim.x + threadIdx.x", "11"),
        ("gridDim", "{2, 2, 1}"),
        ("get_global_id(1)", "3"),
        ("get_local_size(7)", "1"),
        ("get_local_linear_id()", "27"),
        ("get_sub_group_id()", "1"),
        ("$dispatch", "3"),
        ("$kernel", "\"app::Scale\""),
        ("$kernel == \"Scale\"", "true"),
        ("$kernel == \"cale\"", "false"),
    ]);
    assert_eq!(gpu.reads.get(), 0);
}

#[test]
fn an_operand_costs_one_read_for_all_lanes() {
    let gpu = Gpu::new();
    let verdict = gpu.test("((int *)0x1000)[$lane] % 4 == 0");
    assert_eq!((verdict, gpu.reads.get()), (Verdict { true_lanes: LaneMask(0x1111), failed: None }, 1));
}

#[test]
fn a_guard_keeps_lanes_from_failing_and_without_it_only_they_fail() {
    let gpu = Gpu::new();
    let element = "((int *)0x1000)[$lane * 8] > 100";
    assert_eq!(gpu.test(&format!("$lane < 8 && {element}")), Verdict { true_lanes: LaneMask(0xfe), failed: None });
    assert_eq!(gpu.test("$lane == 0 || 6 / $lane > 2"), Verdict { true_lanes: LaneMask(0b111), failed: None });
    assert_eq!(gpu.test("$lane ? 6 / $lane > 2 : 0"), Verdict { true_lanes: LaneMask(0b110), failed: None });
    let failed = Some((LaneMask(0xff00), "cannot access memory at 0x1100".into()));
    assert_eq!(gpu.test(element), Verdict { true_lanes: LaneMask(0xfe), failed });
}

fn across(text: &str) -> String {
    let gpu = Gpu::new();
    let values = gpu.run(text);
    let entry = |lane| (lane, gpu.summary(&values.lane(lane)), values.lane(lane).number(&gpu.reader()));
    summarise(&gpu.wave.live.iter().map(entry).collect::<Vec<_>>())
}

#[test]
fn a_summary_tells_the_pattern_and_counts_the_exceptions() {
    for (text, expected) in [
        ("7", "7 in all lanes"),
        ("100 + $lane", "100..115 step 1"),
        ("$lane * -0.5f + 1", "1..-6.5 step -0.5"),
        ("($lane - 4) * ($lane - 4)", "min 0, max 121"),
        ("$lane < 3", "true in 3 lanes, false in 13"),
        ("$lane % 8 ? 2.0 : 0.0 / 0", "2 in 14 lanes, 2 NaN"),
        ("60 / $lane", "min 4, max 60, 1 unavailable"),
        ("1 / 0", "<division by zero> in all lanes"),
        ("$local.xx", "8 different values"),
    ] {
        assert_eq!(across(text), expected, "{text}");
    }
}

#[test]
fn values_that_differ_beyond_their_previews_are_not_called_equal() {
    assert!(across("(int *)0x1000 @ 20 + $lane").ends_with("115, ...} in all lanes, as far as shown"));
}

proptest! {
    #[test]
    fn a_summary_of_integers_is_true_of_them(values in prop::collection::vec(-2..3_i128, 2..5)) {
        let entry = |(lane, value): (u8, &i128)| (Lane(lane), value.to_string(), Some(Number::Integer(*value)));
        let summary = summarise(&(0..).zip(&values).map(entry).collect::<Vec<_>>());
        let numbers: Vec<i128> = summary.split([' ', '.', ',']).filter_map(|word| word.parse().ok()).collect();
        match numbers[..] {
            [only] => prop_assert!(values.iter().all(|value| *value == only)),
            [least, most] => prop_assert_eq!((values.iter().min(), values.iter().max()), (Some(&least), Some(&most))),
            [first, last, step] => {
                prop_assert!((0..).zip(&values).all(|(index, value)| *value == first + index * step));
                prop_assert_eq!(values.last(), Some(&last));
            }
            _ => prop_assert!(false, "{}", summary),
        }
    }
}

/// Expressions over random memory, in every type and with every operator that a condition is judged quickly with.
fn any_number() -> impl Strategy<Value = String> {
    let types = ["bool", "char", "uchar", "short", "ushort", "int", "uint", "long", "ulong", "half", "float", "double"];
    let ty = prop::sample::select(types.to_vec());
    let operator = prop::sample::select("+ - * / % << >> & | ^ < <= > >= == != && ||".split(' ').collect::<Vec<_>>());
    let leaf = prop_oneof![
        (ty.clone(), 0..16).prop_map(|(ty, at)| format!("(({ty} *)0x1000)[$lane + {at}]")),
        prop::sample::select(vec!["$lane", "3", "-1", "0", "0.1f", "2.5", "1u", "(1L << 63)"]).prop_map(String::from),
    ];
    leaf.prop_recursive(3, 12, 3, move |inner| {
        prop_oneof![
            4 => (inner.clone(), operator.clone(), inner.clone()).prop_map(|(a, op, b)| format!("({a} {op} {b})")),
            1 => (ty.clone(), inner.clone()).prop_map(|(ty, a)| format!("({ty}){a}")),
            1 => (inner.clone(), inner.clone(), inner).prop_map(|(c, a, b)| format!("({c} ? {a} : {b})")),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn a_condition_holds_where_its_value_is_true(
        number in any_number(),
        memory in prop::collection::vec(prop_oneof![Just(0_u8), Just(0xff), any::<u8>()], 256),
    ) {
        let gpu = Gpu::with_memory(memory);
        // `min` is always computed in the general way, so the second form compares the two ways bit for bit.
        for text in [format!("(bool){number}"), format!("{number} == min({number}, {number})")] {
            if check(&text).is_ok() {
                let values = gpu.run(&text);
                let truth = |lane| values.lane(lane).number(&gpu.reader()).map(|number| number.is_true());
                let lanes = |wanted| gpu.wave.live.iter().filter(|lane| truth(*lane) == wanted).collect::<LaneMask>();
                let verdict = gpu.test(&text);
                let failed = verdict.failed.map_or(LaneMask::NONE, |(lanes, _)| lanes);
                prop_assert_eq!((verdict.true_lanes, failed), (lanes(Some(true)), lanes(None)), "{}", text);
            }
        }
    }
}
