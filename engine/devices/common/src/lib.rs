//! What the back ends of real GPUs have in common. This crate must not know any vendor's library.

mod follow;
mod read;

pub use follow::Following;
pub use read::{LARGEST_READ, column};
