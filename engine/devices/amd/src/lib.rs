//! AMD GPUs, through the debugger library of ROCm.
