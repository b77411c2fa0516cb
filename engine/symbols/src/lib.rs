//! One model of debug info, read from DWARF and SPIR-V.
