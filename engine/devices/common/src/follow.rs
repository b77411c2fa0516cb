//! Following one lane on a machine that has one program counter for a wave, and a mask of the lanes that run.
//!
//! It does no I/O. The back end moves the wave, by single steps or to the [`Following::goals`], and each time that the
//! wave stands it judges the trap there, if there is one, and asks for the [`Following::verdict`].

use lanescope_target::{Cause, LaneMask, Lead, Others, Pc, Stride, Wave};

#[derive(Clone, Debug)]
pub struct Following {
    pub lead: Lead,
    pub others: Others,
    /// Whether the lane has run an instruction.
    has_moved: bool,
}

impl Following {
    pub fn new(lead: Lead, others: Others) -> Self {
        Self { lead, others, has_moved: false }
    }

    /// The lead's wave has run an instruction with these lanes.
    pub fn ran(&mut self, active: LaneMask) {
        self.has_moved |= active.contains(self.lead.lane);
    }

    /// The cause that ends the stride here, if it does end. `hit` is what a trap's judge has just said.
    pub fn verdict(&self, wave: &Wave, hit: LaneMask) -> Option<Cause> {
        let Lead { lane, stride, .. } = &self.lead;
        if hit.contains(*lane) || *stride == Stride::Free && !hit.is_empty() {
            return Some(Cause::Trap(hit));
        }
        let is_there = match stride {
            Stride::Within(range) => !range.contains(&wave.pc),
            Stride::To(places) => places.contains(&wave.pc),
            other => *other != Stride::Free,
        };
        (is_there && self.has_moved && wave.active.contains(*lane)).then_some(Cause::Stepped)
    }

    /// The only places at which the stride can end, traps aside, so that the wave may run freely between them. With
    /// `None` it has to go by single steps.
    pub fn goals(&self) -> Option<&[Pc]> {
        match &self.lead.stride {
            Stride::Free => Some(&[]),
            Stride::To(places) if self.has_moved => Some(places),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use lanescope_target::{Lane, WaveId};

    use super::*;

    const OWN: LaneMask = LaneMask(0b10);
    const OTHER: LaneMask = LaneMask(0b01);

    fn following(stride: Stride) -> Following {
        Following::new(Lead { wave: WaveId(1), lane: Lane(1), stride }, Others::Hold)
    }

    fn at(pc: u64, active: LaneMask) -> Wave {
        Wave { live: OWN | OTHER, active, ..Wave::host_thread(WaveId(1), Pc(pc), None) }
    }

    #[test]
    fn a_stride_passes_over_code_in_which_the_lane_is_inactive() {
        let mut step = following(Stride::Within(Pc(0)..Pc(8)));
        step.ran(OTHER);
        assert!(step.verdict(&at(8, OWN), LaneMask::NONE).is_none());
        step.ran(OWN);
        assert!(step.verdict(&at(4, OWN), LaneMask::NONE).is_none());
        assert!(step.verdict(&at(8, OTHER), OTHER).is_none());
        assert!(matches!(step.verdict(&at(16, OWN), LaneMask::NONE), Some(Cause::Stepped)));
    }

    #[test]
    fn a_wave_runs_to_its_goal_only_once_the_lane_has_left_its_place() {
        let mut step = following(Stride::To(vec![Pc(8)]));
        assert!(step.goals().is_none() && step.verdict(&at(8, OWN), LaneMask::NONE).is_none());
        step.ran(OWN);
        assert_eq!(step.goals(), Some(&[Pc(8)][..]));
        assert!(matches!(step.verdict(&at(8, OWN), OWN), Some(Cause::Trap(OWN))));
    }

    #[test]
    fn a_free_run_ends_at_any_lanes_hit() {
        assert!(matches!(following(Stride::Free).verdict(&at(8, OTHER), OTHER), Some(Cause::Trap(OTHER))));
    }
}
