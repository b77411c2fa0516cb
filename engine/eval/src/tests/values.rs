use lanescope_symbols::{BitField, Dimension, Place, Type, TypeKind};

use super::*;
use crate::types::record;
use crate::{ElementKind, Shape, Write};

fn at_base(ty: Type) -> Value {
    Value::new(ty, Place::Memory(Address::generic(BASE)), Lane(0))
}

#[test]
fn pointers_know_their_allocation_and_count_in_elements() {
    Gpu::new().expect(&[
        ("(int *)0x1000 + 60", "0x10f0 (4 elements)"),
        ("(void *)0x10ff", "0x10ff (1 byte)"),
        ("(int *)0x1010 - (int *)0x1000", "4"),
        ("((int *)0x1010)[-1]", "103"),
        ("((int (*)[4])0x1000)[2][1]", "109"),
        ("(int *)0x1000@3", "{100, 101, 102}"),
        ("((int *)0x1000)[62]@3", "{162, 163, <cannot access memory at 0x1100>}"),
        ("&((long *)0x1000)[31]", "0x10f8 (1 element)"),
        ("*(int *)0", "<cannot access memory at 0x0>"),
    ]);
}

#[test]
fn a_string_may_end_where_memory_does() {
    Gpu::with_memory(b"\x01tab\t\xff\0".to_vec()).expect(&[
        ("(char *)0x1001", "0x1001 (6 elements) \"tab\\t\\377\""),
        ("(char *)0x1001 == \"tab\\t\\377\"", "true"),
        ("(char *)0x1001 == \"tab\"", "false"),
        ("(char *)0x1001 == \"tab\\t\\377 and more\"", "false"),
    ]);
}

#[test]
fn a_huge_array_costs_only_the_page_that_is_asked_for() {
    let gpu = Gpu::new();
    let array = gpu.run("(int *)0x1000@4000000000").lane(Lane(0));
    assert_eq!(array.shape(&gpu.reader()), Shape::Indexed(4_000_000_000));
    let page = array.children(&gpu.reader(), 40..42);
    assert_eq!(page.iter().map(|child| gpu.summary(&child.value)).collect::<Vec<_>>(), ["140", "141"]);
    assert!(gpu.summary(&array).ends_with("...}") && gpu.reads.get() < 30);
}

fn assign(gpu: &Gpu, target: &Value, source: &str) -> Result<Vec<u8>, String> {
    let writes = target.assign(&gpu.reader(), &gpu.run(source).lane(Lane(0))).map_err(|error| error.to_string())?;
    let [Write::Memory { address, bytes }] = &writes[..] else { panic!("{writes:?}") };
    assert_eq!(address.offset, BASE);
    Ok(bytes.clone())
}

#[test]
fn an_assignment_converts_but_never_cuts_a_literal() {
    let gpu = Gpu::new();
    let to = |ty: &str, source| assign(&gpu, &gpu.run(&format!("*({ty} *)0x1000")).lane(Lane(0)), source);
    assert_eq!(to("float", "3"), Ok(3_f32.to_le_bytes().into()));
    assert_eq!(to("short", "0xffff"), Ok(vec![255, 255]));
    assert_eq!(to("uchar", "(int)300"), Ok(vec![44]));
    assert_eq!(to("uchar3", "7"), Ok(vec![7, 7, 7]));
    for (ty, source) in [("uchar", "300"), ("unsigned", "-1"), ("int", "1.5"), ("half", "1e6"), ("bool", "2")] {
        assert!(to(ty, source).unwrap_err().contains("does not fit"), "{ty} {source}");
    }
    assert!(assign(&gpu, &gpu.run("$lane").lane(Lane(0)), "1").unwrap_err().contains("cannot be changed"));
}

#[test]
fn a_bit_field_is_read_and_written_between_its_neighbours() {
    let gpu = Gpu::with_memory(vec![0b0110_1010, 0b1010_1011]);
    let field = at_base(Type::integer(4, true)).with_bits(Some(BitField { offset: 6, width: 4 }));
    assert_eq!(gpu.summary(&field), "-3");
    assert_eq!(assign(&gpu, &field, "2"), Ok(vec![0b1010_1010, 0b1010_1000]));
    assert!(assign(&gpu, &field, "8").unwrap_err().contains("4 bits"));
}

#[test]
fn a_container_with_a_garbage_header_says_so() {
    let pointer = Type::integer(8, false).pointer(Space::Generic);
    let members = [("_M_start", 0), ("_M_finish", 8), ("_M_end_of_storage", 16)];
    let vector = record("std::vector<size_t>", 24, members.map(|(name, offset)| (name, pointer.clone(), offset)));
    let shown = |start: u64, end: u64| {
        let words = [BASE + start, BASE + end, BASE + 40, 7, 8];
        Gpu::with_memory(words.map(u64::to_le_bytes).concat()).summary(&at_base(vector.clone()))
    };
    assert_eq!(shown(24, 40), "size=2 {7, 8}");
    for (start, end) in [(40, 24), (24, 39), (24, 48)] {
        assert_eq!(shown(start, end), "<corrupt, or not yet constructed>");
    }
}

#[test]
fn saved_vectors_lose_their_padding() {
    let gpu = Gpu::new();
    let data = gpu.run("(int3 *)0x1000@2").lane(Lane(0)).array(&gpu.reader()).unwrap();
    assert_eq!((data.kind, data.element_size, data.shape), (ElementKind::Signed, 4, vec![2, 3]));
    assert_eq!(data.bytes, [100, 101, 102, 104, 105, 106].map(i32::to_le_bytes).concat());
}

#[test]
fn an_empty_array_in_shared_memory_takes_the_rest_of_it() {
    let at = |space| {
        Value::new(Type::integer(4, true).array(Some(0)), Place::Memory(Address { space, offset: BASE + 248 }), Lane(0))
    };
    assert_eq!([Space::Shared, Space::Global].map(|space| Gpu::new().summary(&at(space))), ["{162, 163}", "{}"]);
}

#[test]
fn a_long_double_keeps_its_last_bits_in_a_copy() {
    let third = [0xab, 0xaa, 0xaa, 0xaa, 0xaa, 0xaa, 0xaa, 0xaa, 0xfd, 0x3f];
    let gpu = Gpu::with_memory([&[0; 16][..], &third].concat());
    let target = gpu.run("*(long double *)0x1000").lane(Lane(0));
    assert_eq!(assign(&gpu, &target, "(long double)*(long double *)0x1010"), Ok(third.into()));
}

#[test]
fn an_array_is_saved_in_the_order_of_its_subscripts_whatever_its_strides() {
    let gpu = Gpu::new();
    let saved = |strides: [i64; 2]| {
        let dimensions = [2, 3].into_iter().zip(strides).map(|(count, stride)| Dimension { lower: 1, count, stride });
        at_base(Type::shaped(&Type::integer(4, true), dimensions.collect())).array(&gpu.reader()).unwrap().bytes
    };
    assert_eq!(saved([12, 4]), [100, 103, 101, 104, 102, 105].map(i32::to_le_bytes).concat());
    assert_eq!(saved([4, 0]), [100, 101, 100, 101, 100, 101].map(i32::to_le_bytes).concat());
}

#[test]
fn a_char_of_a_damaged_size_makes_no_string() {
    for size in [0, u64::MAX] {
        let character = Type::new("char", Some(size), TypeKind::Char { signed: true });
        assert_eq!(Gpu::new().summary(&at_base(character.pointer(Space::Generic))), "0x6500000064");
    }
}
