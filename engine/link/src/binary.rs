//! Program binaries, as programs cache them on disk.

use serde::{Deserialize, Serialize};

/// The last byte counts changes of format.
const MAGIC: &[u8] = b"Lanescope program\0\x01";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Binary {
    pub kind: BinaryKind,
    pub units: Vec<Unit>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum BinaryKind {
    Object,
    Library,
    Executable,
}

/// One SPIR-V module, with all that is needed to run and debug it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unit {
    #[serde(with = "serde_bytes")]
    pub spirv: Vec<u8>,
    /// Empty if the program supplied the SPIR-V.
    pub sources: Vec<Source>,
    /// Each constant's id and little-endian value.
    pub specializations: Vec<(u32, Vec<u8>)>,
    /// Whether its kernels may run in groups that do not divide the range.
    pub uneven_groups: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Source {
    /// As the debug info spells it.
    pub path: String,
    pub text: String,
}

impl Binary {
    pub fn to_bytes(&self) -> Vec<u8> {
        postcard::to_extend(self, MAGIC.to_vec()).expect("plain data always fits a vector")
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        postcard::from_bytes(bytes.strip_prefix(MAGIC)?).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_binary_keeps_its_source_and_a_cut_one_is_refused() {
        let sources = vec![Source { path: "/<opencl>/0/kernel.cl".into(), text: "kernel void k() {}\r\n".into() }];
        let unit = Unit { spirv: vec![3, 2, 35, 7], sources, specializations: vec![(4, vec![1])], uneven_groups: true };
        let binary = Binary { kind: BinaryKind::Executable, units: vec![unit] };
        let bytes = binary.to_bytes();
        assert_eq!(Binary::from_bytes(&bytes), Some(binary));
        assert!((0..bytes.len()).all(|length| Binary::from_bytes(&bytes[..length]).is_none()));
    }
}
