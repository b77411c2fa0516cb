//! The types that can be named with no debug info.

use lanescope_symbols::{FloatKind, Type, TypeKind};

use crate::scalar::Scalar;

pub fn scalar_type(scalar: Scalar) -> Type {
    match scalar {
        Scalar::Bool => Type::bool(),
        Scalar::Integer { size, signed } => Type::integer(size.into(), signed),
        Scalar::Half => Type::float(FloatKind::Half),
        Scalar::BFloat => Type::float(FloatKind::BFloat16),
        Scalar::Float => Type::float(FloatKind::Single),
        Scalar::Double => Type::float(FloatKind::Double),
        Scalar::Extended => Type::float(FloatKind::LongDouble),
    }
}

/// C's own types, those of `<stdint.h>`, and OpenCL's scalars and vectors.
pub fn builtin_type(name: &str) -> Option<Type> {
    let name = name.trim_start_matches("::");
    let name = name.strip_prefix("std::").or_else(|| name.strip_prefix("sycl::")).unwrap_or(name);
    if let Some(ty) = from_keywords(name) {
        return Some(ty);
    }
    if let Some(scalar) = alias(name) {
        return Some(Type::new(name, None, TypeKind::Typedef(scalar_type(scalar))));
    }
    let (element, count) =
        ["16", "2", "3", "4", "8"].iter().find_map(|n| Some((name.strip_suffix(n)?, n.parse().ok()?)))?;
    let element = from_keywords(element).or_else(|| alias(element).map(scalar_type))?;
    element.size().map(|_| element.vector(count))
}

fn from_keywords(name: &str) -> Option<Type> {
    let mut words: Vec<&str> = name.split(' ').collect();
    let (signed, unsigned) = (words.contains(&"signed"), words.contains(&"unsigned"));
    words.retain(|word| !["signed", "unsigned"].contains(word));
    words.sort_unstable();
    let plain = !signed && !unsigned;
    let size = match words.as_slice() {
        _ if signed && unsigned => return None,
        ["void"] if plain => return Some(Type::void()),
        ["bool" | "_Bool"] if plain => return Some(Type::bool()),
        ["char"] if plain => return Some(Type::char()),
        ["float"] if plain => return Some(scalar_type(Scalar::Float)),
        ["double"] if plain => return Some(scalar_type(Scalar::Double)),
        ["double", "long"] if plain => return Some(scalar_type(Scalar::Extended)),
        ["char"] => 1,
        ["short"] | ["int", "short"] => 2,
        [] | ["int"] => 4,
        ["long"] | ["long", "long"] | ["int", "long"] | ["int", "long", "long"] => 8,
        ["__int128"] => 16,
        _ => return None,
    };
    Some(Type::integer(size, !unsigned))
}

fn alias(name: &str) -> Option<Scalar> {
    let integer = |size, signed| Scalar::Integer { size, signed };
    Some(match name {
        "int8_t" => integer(1, true),
        "uint8_t" | "uchar" => integer(1, false),
        "int16_t" => integer(2, true),
        "uint16_t" | "ushort" => integer(2, false),
        "int32_t" => Scalar::INT,
        "uint32_t" | "uint" => Scalar::UINT,
        "int64_t" | "intptr_t" | "ptrdiff_t" | "ssize_t" => Scalar::LONG,
        "uint64_t" | "uintptr_t" | "size_t" | "ulong" => Scalar::ULONG,
        "half" | "__half" | "_Float16" | "__fp16" => Scalar::Half,
        "bfloat16" | "__bf16" => Scalar::BFloat,
        _ => return None,
    })
}
