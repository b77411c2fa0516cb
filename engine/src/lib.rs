//! The debug session: run control, breakpoints, steps and stacks.
