//! C and C++ expressions over many lanes.
