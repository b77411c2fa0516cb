//! Reads real modules. `make -C fixtures/intel` compiles them.

use std::path::Path;

use super::{Kernel, read};

pub(crate) fn fixture(name: &str) -> Vec<u8> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../target/fixtures/intel").join(name);
    std::fs::read(&path).unwrap_or_else(|error| panic!("{}: {error}; run `make -C fixtures/intel`", path.display()))
}

fn kernel(file: &str, name: &str) -> Kernel {
    read(&fixture(file), 0).unwrap().kernels.into_iter().find(|kernel| kernel.name == name).unwrap()
}

#[test]
fn each_kernel_has_its_own_width_and_shared_memory() {
    for (variant, width) in [("hpg", 8), ("hpg-simd16", 16), ("hpc-large", 16), ("xe2-simd32", 32), ("hpg-old", 8)] {
        let file = format!("features-{variant}.zebin");
        let (shared, plain) = (kernel(&file, "neighbours"), kernel(&file, "calls"));
        assert_eq!(shared.simd_width, Some(width), "{variant}");
        assert_eq!((matches!(shared.slm_size, Some(132..=160)), plain.slm_size), (true, Some(0)), "{variant}");
        assert_eq!(plain.has_implicit_arguments, variant != "hpg-old");
        assert!((0xc0..0x200).contains(&plain.start), "{variant}");
    }
    assert_eq!(kernel("shared-hpg.zebin", "shared").slm_size, None);
}

#[test]
fn the_holder_of_shared_functions_is_code_but_no_kernel() {
    let layout = read(&fixture("features-xe2.zebin"), 0x5000).unwrap();
    assert_eq!((layout.base, layout.code.len(), layout.kernels.len()), (0, 4, 3));
}

#[test]
fn a_kernel_in_the_older_format_lies_where_it_was_loaded() {
    // This one takes its name from an abstract entry.
    let layout = read(&fixture("features-hpc-old.neighbours.elf"), 0x5000).unwrap();
    let [kernel] = &layout.kernels[..] else { panic!("{layout:?}") };
    assert_eq!(
        (layout.base, &*kernel.name, kernel.code.start, kernel.simd_width),
        (0x5000, "neighbours", 0x5000, Some(16))
    );
    assert!(kernel.start >= 0x5000 + self::kernel("features-hpc-old.zebin", "neighbours").start);
}

#[test]
fn a_damaged_module_is_refused_or_read_without_a_panic() {
    for name in ["transform-xe2-optimised.zebin", "transform-hpg-optimised-old.transform.elf"] {
        let whole = fixture(name);
        assert!(read(&whole[..whole.len() / 2], 0x5000).unwrap_err().to_string().contains("module at 0x5000"));
        for at in (0..whole.len()).step_by(7) {
            let mut bytes = whole.clone();
            bytes[at] ^= 0xa5;
            let _ = read(&bytes, u64::MAX - 9);
        }
    }
}
