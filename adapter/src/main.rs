//! A GPU debugger for every editor.
fn main() {}
