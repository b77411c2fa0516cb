//! The name by which a user knows a kernel.

use cpp_demangle::{DemangleOptions, Symbol};

/// Without mangling and parameters. A SYCL kernel is named by its class.
pub fn kernel_name(linkage_name: &str) -> String {
    let options = DemangleOptions::new().no_params().no_return_type();
    let demangled = Some(linkage_name).filter(|name| name.starts_with("_Z"));
    match demangled.and_then(|name| Symbol::new(name).ok()?.demangle_with_options(&options).ok()) {
        Some(name) => name.trim_start_matches("typeinfo name for ").to_owned(),
        None => linkage_name.to_owned(),
    }
}
