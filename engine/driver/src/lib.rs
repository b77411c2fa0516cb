//! The OpenCL driver that programs load.
