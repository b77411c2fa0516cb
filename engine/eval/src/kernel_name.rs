//! The name by which a user knows a kernel.

use cpp_demangle::{DemangleOptions, Symbol};

/// How many of SYCL's wrappers a kernel's own name may be inside.
const MAX_WRAPPERS: usize = 8;

/// Without mangling and parameters. A SYCL kernel is named by its class or its lambda, as `main::{lambda#1}`, and an
/// OpenMP region by its function and line.
pub fn kernel_name(linkage_name: &str) -> String {
    match openmp_region(linkage_name) {
        Some((function, line)) => format!("{}_l{line}", demangle(function)),
        None => demangle(linkage_name),
    }
}

/// Takes `__omp_offloading_DEVICE_INODE_FUNCTION_lLINE` apart. The first two only identify the source file.
fn openmp_region(name: &str) -> Option<(&str, &str)> {
    name.strip_prefix("__omp_offloading_")?.splitn(3, '_').nth(2)?.rsplit_once("_l")
}

fn demangle(name: &str) -> String {
    let options = DemangleOptions::new().no_params().no_return_type();
    let mangled = Some(name).filter(|name| name.starts_with("_Z"));
    match mangled.and_then(|name| Symbol::new(name).ok()?.demangle_with_options(&options).ok()) {
        Some(name) => name.strip_prefix("typeinfo name for ").map_or_else(|| name.clone(), class_name),
        None => name.to_owned(),
    }
}

fn class_name(full: &str) -> String {
    let own = users_class(full, MAX_WRAPPERS);
    // The library's own kernels, such as its fills, have pages of template arguments.
    let dropped = if own.is_some() { "(" } else { "(<" };
    let kept = nesting(own.unwrap_or(full), dropped).filter(|(_, _, depth)| *depth == 0);
    let name: String = kept.map(|(_, c, _)| c).collect();
    name.replace(" const::", "::")
        .replace("::operator::", "::")
        .replace("::_V1::", "::")
        .trim_start_matches("::")
        .to_owned()
}

/// The part of a kernel's class that the user wrote. The runtime wraps it to round a range up, or to add a reduction.
fn users_class(name: &str, depth: usize) -> Option<&str> {
    if !name.starts_with("sycl::") && !name.starts_with("std::") {
        return Some(name);
    }
    let (depth, arguments) = (depth.checked_sub(1)?, template_arguments(name));
    let template = name.split('<').next()?.rsplit("::").next()?;
    match template {
        "__pf_kernel_wrapper" | "MainKrn" | "AuxKrn" => users_class(arguments.first()?, depth),
        "RoundedRangeKernel" | "RoundedRangeKernelWithKH" => users_class(arguments.last()?, depth),
        _ => arguments.into_iter().filter_map(|part| users_class(part, depth)).find(|own| own.contains("{lambda")),
    }
}

/// Those of every part of a qualified name.
fn template_arguments(name: &str) -> Vec<&str> {
    let (mut arguments, mut start) = (Vec::new(), None);
    for (at, c, _) in nesting(name, "(<").filter(|(_, _, depth)| *depth == 1) {
        if let (',' | '>', Some(start)) = (c, start) {
            arguments.push(name[start..at].trim());
        }
        start = match c {
            '<' => Some(at + 1),
            ',' => start.map(|_| at + 1),
            '>' => None,
            _ => start,
        };
    }
    arguments
}

/// Each character with its offset, and how many of the `openers`' brackets it is in or is a part of.
fn nesting<'t>(text: &'t str, openers: &'t str) -> impl Iterator<Item = (usize, char, usize)> + 't {
    text.char_indices().scan(0_usize, |depth, (at, c)| {
        *depth += usize::from(openers.contains(c));
        let here = *depth;
        let closes = c == ')' && openers.contains('(') || c == '>' && openers.contains('<');
        *depth = depth.saturating_sub(closes.into());
        Some((at, c, here))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_language_loses_its_decoration() {
        assert_eq!(kernel_name("_Z5scaleIfEvPT_i"), "scale<float>");
        assert_eq!(kernel_name("_ZTS4AxpyIiE"), "Axpy<int>");
        assert_eq!(kernel_name("__omp_offloading_fe00_51016d__Z8run_loopv_l12"), "run_loop_l12");
        assert_eq!(kernel_name("i"), "i");
    }

    #[test]
    fn a_sycl_kernel_is_found_inside_the_runtimes_wrappers() {
        let lambda = "f(sycl::_V1::queue&)::{lambda(sycl::_V1::handler&)#2}::operator()(sycl::_V1::handler&) const";
        for (full, short) in [
            (format!("{lambda}::{{lambda(sycl::_V1::id<1>)#1}}"), "f::{lambda#2}::{lambda#1}"),
            (format!("sycl::_V1::detail::__pf_kernel_wrapper<{lambda}::Name>"), "f::{lambda#2}::Name"),
            ("sycl::_V1::detail::RoundedRangeKernel<sycl::_V1::item<1, true>, 1, Add<int, 2> >".into(), "Add<int, 2>"),
            (
                "sycl::_V1::run<int, sycl::_V1::in<(e)1, main::{lambda(int, int)#3}> >(a, b)::x".into(),
                "main::{lambda#3}",
            ),
            ("sycl::_V1::detail::fill<Point>".into(), "sycl::detail::fill"),
        ] {
            assert_eq!(class_name(&full), short);
        }
    }
}
