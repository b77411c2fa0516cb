//! How often each lane has passed a breakpoint, which going backwards and forward again must not change.

use std::collections::HashMap;

use lanescope_target::{Age, LaneMask};

use crate::Thread;
use crate::breakpoints::rules::HitRule;

/// Many times more waves than any GPU holds.
const COUNTED_WAVES: usize = 1 << 16;
/// For all waves together. The older half is then forgotten, and no longer stops a replay.
const KEPT_PASSES: usize = 1 << 20;

#[derive(Clone, Copy)]
pub struct When {
    pub age: Option<Age>,
    pub is_replay: bool,
}

struct Pass {
    steps: i64,
    lanes: LaneMask,
    /// Those for which the rule held.
    picked: LaneMask,
}

#[derive(Default)]
struct WavePasses {
    counts: Vec<u64>,
    /// Oldest first, where there is history.
    log: Vec<Pass>,
}

/// Waves end unannounced, so the counts are kept in two generations, and the older is dropped when the newer is full.
#[derive(Default)]
pub struct Passes {
    newer: HashMap<Thread, WavePasses>,
    older: HashMap<Thread, WavePasses>,
    logged: usize,
}

impl Passes {
    /// Counting starts when the breakpoint is set, so a pass before that is picked in no direction.
    pub fn count(&mut self, thread: Thread, lanes: LaneMask, rule: HitRule, when: When) -> LaneMask {
        // With no history, only lanes that have just been picked are asked about again.
        if when.is_replay && when.age.is_none() {
            return lanes;
        }
        self.make_room();
        let WavePasses { counts, log } =
            self.newer.entry(thread).or_insert_with(|| self.older.remove(&thread).unwrap_or_default());
        if let Some(Age { steps, is_looking_back }) = when.age {
            let later = log.partition_point(|pass| pass.steps < steps);
            if when.is_replay && (is_looking_back || later < log.len()) {
                return log
                    .get(later)
                    .filter(|pass| pass.steps == steps)
                    .map_or(LaneMask::NONE, |pass| pass.picked & lanes);
            }
            // These lay in a future that a change has dropped.
            log.drain(later..).flat_map(|pass| pass.lanes.iter()).for_each(|lane| counts[lane.index()] -= 1);
        }
        counts.resize(counts.len().max(lanes.span()), 0);
        lanes.iter().for_each(|lane| counts[lane.index()] += 1);
        let picked = lanes.iter().filter(|lane| rule.holds(counts[lane.index()])).collect();
        log.extend(when.age.map(|Age { steps, .. }| Pass { steps, lanes, picked }));
        self.logged += usize::from(when.age.is_some());
        picked
    }

    fn make_room(&mut self) {
        if self.newer.len() >= COUNTED_WAVES {
            self.older = std::mem::take(&mut self.newer);
        }
        if self.logged >= KEPT_PASSES {
            self.logged = 0;
            for WavePasses { log, .. } in self.newer.values_mut().chain(self.older.values_mut()) {
                *log = log.split_off(log.len() / 2);
                self.logged += log.len();
            }
        }
    }
}
