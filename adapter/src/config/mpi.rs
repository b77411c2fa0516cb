//! What in a configuration makes it an MPI job's, or one rank's.

use std::path::Path;

use serde_json::Value;

use super::is_given;

/// In the keys of a rank's own run, where that rank waits.
pub const RANK_KEY: &str = "__rank";
const LAUNCHERS: [&str; 6] = ["mpirun", "mpiexec", "srun", "orterun", "prterun", "oshrun"];

/// Distributions add a suffix, as in `mpirun.openmpi`.
pub fn is_launcher(program: &str) -> bool {
    Path::new(program).file_stem().is_some_and(|name| LAUNCHERS.iter().any(|launcher| name == *launcher))
}

pub fn is_asked_for(keys: &Value) -> bool {
    is_for_rank(keys) || is_given(&keys["ranks"]) || keys["program"].as_str().is_some_and(is_launcher)
}

pub fn is_for_rank(keys: &Value) -> bool {
    is_given(&keys[RANK_KEY])
}

/// `keys`, made into those of a run for the rank that `model` is for.
pub fn for_same_rank(keys: &Value, model: &Value) -> Value {
    // The editor has built the program for the job, and its identifiers belong to the job's session.
    let is_inherited = |name: &str| !name.starts_with("__") && !name.ends_with("Task");
    let inherited = keys.as_object().into_iter().flatten().filter(|(name, _)| is_inherited(name));
    let own = ["name", RANK_KEY].map(|name| (name.to_owned(), model[name].clone()));
    inherited.map(|(name, value)| (name.clone(), value.clone())).chain(own).collect()
}
