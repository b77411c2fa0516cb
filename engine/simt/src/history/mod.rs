//! The past of a dispatch: checkpoints, the turns between them, and what those wrote to global memory.
//!
//! Going to a checkpoint puts its groups back and undoes or redoes journals. Any other moment is replayed from the
//! checkpoint before it.

mod journal;
mod ledger;
mod pages;
mod record;
mod sites;

pub use journal::{Journal, Write};
pub use ledger::{Ledger, Transfer};
pub use record::{Record, Replayed, Time};
pub use sites::{Sites, Stacks};
