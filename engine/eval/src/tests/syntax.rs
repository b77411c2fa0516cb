use proptest::prelude::*;

use super::*;
use crate::syntax::{MAX_LENGTH, parse_fortran};
use crate::{Access, Spread};

#[test]
fn operators_bind_as_in_c() {
    Gpu::new().expect(&[
        ("1 + 2 * 3", "7"),
        ("10 - 4 - 3", "3"),
        ("1 << 2 + 1", "8"),
        ("6 & 3 == 3", "0"),
        ("1 | 6 ^ 3 & 2", "5"),
        ("1 || 0 && 0", "true"),
        ("3 > 2 > 1", "false"),
        ("0 ? 1 : 0 ? 2 : 3", "3"),
        ("-2 * -3", "6"),
        ("(char)200 + 1", "-55"),
        ("(uchar)-1", "255"),
        ("sizeof(int) * 2", "8"),
        ("sizeof 1L + 1", "9"),
        ("sizeof(int *[3])", "24"),
        ("sizeof(int (*)[3])", "8"),
        ("static_cast<unsigned short>(-1)", "65535"),
        ("0xe+1", "15"),
        ("(int *)0x1000 + 1 @ 1 + 1", "{101, 102}"),
    ]);
}

#[test]
fn literals_have_the_values_and_types_of_c() {
    let gpu = Gpu::new();
    for (text, value, ty) in [
        ("2147483647", "2147483647", "int"),
        ("2147483648", "2147483648", "long"),
        ("0x80000000", "2147483648", "unsigned int"),
        ("0xffffffffffffffff", "18446744073709551615", "unsigned long"),
        ("017", "15", "int"),
        ("0b101u", "5", "unsigned int"),
        ("1'000LL", "1000", "long"),
        ("0.1f", "0.1", "float"),
        ("0.1h", "0.1", "half"),
        (".5e-7", "5e-8", "double"),
        ("0x1.8p1f", "3", "float"),
        ("0x1p-1074", "5e-324", "double"),
        ("'A'", "65 'A'", "char"),
        ("'\\377'", "-1", "char"),
        ("\"a\\n\\x41\"", "\"a\\nA\"", "char[4]"),
        ("nullptr", "0x0", "void *"),
    ] {
        assert_eq!((&*gpu.show(text), &*gpu.run(text).lane(Lane(0)).type_name()), (value, ty), "{text}");
    }
}

#[test]
fn a_mistake_is_named_with_its_place_or_remedy() {
    expect_refusals(&[
        ("", "at the end: expected a value"),
        ("1 +", "at the end"),
        ("(1", "expected `)`"),
        ("é 2", "column 3"),
        ("1 ` 2", "unexpected character"),
        ("08", "not a valid number"),
        ("18446744073709551616", "too large"),
        ("1e39f", "too large"),
        ("'ab'", "double quotes"),
        ("\"open", "closing \""),
        ("1 + ($lane = 2)", "write `==`"),
        ("$lnae", "did you mean `$lane`?"),
        ("$global.w", "no member `w`"),
        ("$rax", "only in a host frame"),
        ("$lanes(1) + 1", "whole expression"),
        ("1.5 % 2", "needs integers"),
        ("*(void *)8", "cast it first"),
        ("(double)(unsigned __int128)-1", "64-bit integer first"),
        ("(__int128)1e300", "64-bit integer first"),
        ("(nothing)1", "no type `nothing`"),
        ("count", "build it with -g"),
    ]);
}

#[test]
fn assignments_and_spreads_come_apart() {
    let parts = |text| parse(text).unwrap().assignment().map(|(target, source)| format!("{target} <- {source}"));
    assert_eq!(parts("p->a[1] = b + 1").unwrap(), "p->a[1] <- b + 1");
    assert_eq!(parts("a *= b + 1").unwrap(), "a <- (a) * (b + 1)");
    assert_eq!(parts("(*p)++").unwrap(), "(*p) <- ((*p)) + (1)");
    assert_eq!(parts("a <= b"), None);
    let (spread, inner) = parse("$workgroup(a[i] + 1)").unwrap().spread().unwrap();
    assert_eq!((spread, &*inner.to_string()), (Spread::Workgroup, "a[i] + 1"));
}

#[test]
fn a_childs_expression_has_the_parentheses_that_it_needs() {
    let element = Access::Suffix("[2]".into());
    assert_eq!(element.apply("a.b").unwrap(), "a.b[2]");
    assert_eq!(element.apply("p + 1").unwrap(), "(p + 1)[2]");
    assert_eq!(element.apply("(T *)p").unwrap(), "((T *)p)[2]");
    assert_eq!(Access::Deref.apply("p@3").unwrap(), "*(p@3)");
}

#[test]
fn nesting_is_bounded_and_whatever_is_within_the_bounds_runs() {
    let gpu = Gpu::new();
    let shapes = [
        ("(", ")"),
        ("- ", ""),
        ("!", ""),
        ("(long)", ""),
        ("abs(", ")"),
        ("1?1:", ""),
        ("", "+1"),
        ("", "&&1"),
        ("1||1&&1|1^1&1==1<1<<1+1*(", ")"),
        ("((int*)4096)[", "&1]"),
    ];
    for (before, after) in shapes {
        let nested = |depth| format!("{}1{}", before.repeat(depth), after.repeat(depth));
        let refused = (1..).find(|depth| check(&nested(*depth)).is_err()).unwrap();
        assert_eq!(check(&nested(refused)).unwrap_err(), Error::TooDeep, "{before}{after}");
        assert!(refused > 5, "{before}{after}");
        assert!(!gpu.show(&nested(refused - 1)).starts_with('<'), "{before}{after}");
        let longest = (MAX_LENGTH - 1) / (before.len() + after.len());
        assert_eq!(parse(&nested(longest)).unwrap_err(), Error::TooDeep, "{before}{after}");
    }
}

#[test]
fn fortrans_nesting_is_bounded() {
    for link in ["(", "a(", "- ", "2**", ".not.", "a%", "1+", "a(:"] {
        assert_eq!(parse_fortran(&link.repeat(500)).unwrap_err(), Error::TooDeep, "{link}");
    }
}

#[test]
fn length_is_bounded() {
    assert!(parse(&format!("{:MAX_LENGTH$}", 1)).is_ok());
    assert_eq!(parse(&" ".repeat(MAX_LENGTH + 1)).unwrap_err(), Error::TooLong);
}

#[rustfmt::skip]
const WORDS: &[&str] = &[
    "(", ")", "(", ")", "[", "]", "*", "&", "-", "+", "/", "%", "<<", "<", ">", "==", "&&", "?", ":", "@", ".", "->",
    ",", "~", "!", "=", "0", "1", "4096", "0xffffffffffffffff", "1e300", "1.5h", "\"s\"", "'c'", "$lane", "$global",
    "$kernel", "x", "hi", "(int)", "(char *)", "(float4)", "(float3 *)", "(int (*)[2])", "(int &)", "(void)",
    "(long double)", "(__int128)", "sizeof", "abs", "min", "get_global_id", "(*(int4 *)4096)", "((int *)4096)",
];

const FORTRAN: &[&str] =
    &["a", "é", "(", ")", ":", ",", "%", "*", "-", "=", "/", ".", ".not.", ".EQ.", "1", "d", "_8", "'", " "];

/// Mostly well-formed, unlike a row of random words.
fn expressions() -> impl Strategy<Value = String> {
    let pick = |words: &'static [&str]| prop::sample::select(words);
    let leaf = pick(&[
        "0",
        "-1",
        "4096",
        "0xffffffffffffffff",
        "1e300",
        "1.5h",
        "\"s\"",
        "$lane",
        "$global",
        "$kernel",
        "nullptr",
        "(*(int4 *)4096)",
        "((int *)4096)",
        "((char *)4096)",
    ]);
    leaf.prop_map(String::from).prop_recursive(4, 16, 2, move |inner| {
        let prefix = pick(&[
            "*",
            "&",
            "-",
            "~",
            "!",
            "sizeof",
            "abs",
            "get_global_id",
            "(int)",
            "(char *)",
            "(float4)",
            "(float3 *)",
            "(int (*)[2])",
            "(long &)",
            "(long double)",
            "(__int128)",
            "(unsigned __int128)",
            "(bool)",
        ]);
        let infix = pick(&["+", "-", "*", "/", "%", "<<", ">>", "<", "==", "&&", "@", "? 1 :"]);
        prop_oneof![
            (prefix, inner.clone()).prop_map(|(operator, a)| format!("{operator}({a})")),
            (inner.clone(), infix, inner.clone()).prop_map(|(a, operator, b)| format!("({a}) {operator} ({b})")),
            (inner.clone(), inner.clone()).prop_map(|(a, b)| format!("({a})[{b}]")),
            (inner, pick(&["x", "hi", "wzyx", "s01"])).prop_map(|(a, member)| format!("({a}).{member}")),
        ]
    })
}

/// Checks, runs and shows whatever can be.
fn exercise(text: &str) {
    let gpu = Gpu::new();
    match check(text) {
        Ok(checked) => {
            let (values, _) = gpu.in_scope(|scope| (checked.run(scope), checked.test(scope)));
            let value = values.lane(Lane(3));
            assert!((1..1100).contains(&gpu.summary(&value).len()));
            value.children(&gpu.reader(), 0..3).iter().for_each(|child| assert_ne!(gpu.summary(&child.value), ""));
        }
        Err(error) => assert_ne!(error.to_string(), ""),
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_text_gives_a_value_or_a_message(characters in prop::collection::vec(any::<char>(), 0..12)) {
        exercise(&String::from_iter(characters));
    }

    #[test]
    fn any_row_of_words_gives_a_value_or_a_message(words in prop::collection::vec(prop::sample::select(WORDS), 1..8)) {
        exercise(&words.join(" "));
    }

    #[test]
    fn any_row_of_fortrans_words_gives_a_tree_or_a_message(words in prop::collection::vec(prop::sample::select(FORTRAN), 1..8)) {
        let text = words.concat();
        match parse_fortran(&text) {
            Ok(tree) => prop_assert!(text.get(tree.span).is_some_and(|part| !part.is_empty())),
            Err(error) => prop_assert!(matches!(error, Error::Syntax { .. }), "{}", error),
        }
    }

    #[test]
    fn any_operator_on_any_operands_gives_a_value_or_a_message(text in expressions()) {
        exercise(&text);
    }
}
