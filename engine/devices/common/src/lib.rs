//! What the back ends of real GPUs have in common. This crate must not know any vendor's library.

mod events;
mod follow;
mod read;
mod worker;

pub use events::Events;
pub use follow::Following;
pub use read::column;
pub use worker::{Driver, Request, Worker};
