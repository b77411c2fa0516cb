//! Host processes under ptrace.
