//! Functions of the C library that people call while debugging. It seldom has debug info to describe them.

use lanescope_symbols::Type;
use lanescope_target::Space;

use super::overloads::Signature;

/// A letter for the result, then one for each parameter. `s` is a string, `p` any pointer, `z` a size and `.` the rest.
const PROTOTYPES: [(&str, &[&str]); 19] = [
    ("zs", &["strlen"]),
    ("iss", &["strcmp", "strcasecmp"]),
    ("issz", &["strncmp"]),
    ("ippz", &["memcmp"]),
    ("ssi", &["strchr", "strrchr"]),
    ("sss", &["strstr", "strcpy"]),
    ("ss", &["getenv", "strdup"]),
    ("si", &["strerror"]),
    ("is", &["puts", "atoi"]),
    ("is.", &["printf"]),
    ("ip", &["fflush"]),
    ("i", &["getpid", "gettid"]),
    ("pz", &["malloc"]),
    ("pzz", &["aligned_alloc", "calloc"]),
    ("vp", &["free"]),
    ("pppz", &["memcpy", "memmove"]),
    ("ppiz", &["memset"]),
    ("dd", &["sqrt", "exp", "log", "log2", "log10", "sin", "cos", "tan", "tanh", "floor", "ceil", "round"]),
    ("ddd", &["pow", "atan2", "fmod", "hypot"]),
];

pub fn prototype(name: &str) -> Option<Signature> {
    let (letters, _) = PROTOTYPES.into_iter().find(|(_, names)| names.contains(&name))?;
    let mut types = letters.trim_end_matches('.').chars().map(|letter| match letter {
        'i' => Type::integer(4, true),
        'z' => Type::integer(8, false),
        'd' => crate::types::scalar_type(crate::scalar::Scalar::Double),
        's' => Type::char().pointer(Space::Generic),
        'p' => Type::void().pointer(Space::Generic),
        _ => Type::void(),
    });
    Some(Signature {
        result: types.next()?,
        parameters: types.collect(),
        variadic: letters.ends_with('.'),
        is_const: false,
    })
}
