//! Calling a function in one lane. It runs on a copy of the lane's group, and its effects are kept if it returns.

use std::sync::Arc;

use lanescope_target::{Call, Error, Event, LaneMask, Result, Stream, Unavailable};

use super::Machine;
use crate::columns::Col;
use crate::history::Journal;
use crate::isa::Whereabouts;
use crate::launch::Plan;
use crate::memory::word_into;
use crate::observer::Observer;
use crate::output::Output;
use crate::schedule::{SLICE, Turn};

impl Machine {
    pub(super) fn run_call(&mut self, call: &Call, abandon: &dyn Fn() -> bool) -> Result<Vec<u8>> {
        self.check_halted()?;
        let (index, seat) = self.seat(call.wave)?;
        let (schedule, lane, lanes) = (&mut self.runs[index].schedule, call.lane.index(), LaneMask::only(call.lane));
        let before = schedule.groups[seat.group].clone();
        let stopped = &before.waves[seat.wave].state;
        stopped.paths.position_of(call.lane).ok_or(Unavailable::Exited)?;
        let callee = schedule.plan.code.callee(call, &schedule.plan.arguments)?;
        let kept = schedule.plan.code.layout();
        let columns: Vec<_> = kept
            .privates
            .iter()
            .flatten()
            .flat_map(|variable| (0..variable.size.div_ceil(8) as u32).map(|word| Col(variable.at + word)))
            .collect();

        let mut wave = callee.code.new_wave(schedule.plan.width);
        let place = Whereabouts { dispatch: &schedule.plan.dispatch, group: before.id, size: before.size };
        columns.iter().for_each(|&column| wave.columns.set(column, lane, stopped.columns.get(column, lane)));
        wave.written[..stopped.written.len()].copy_from_slice(&stopped.written);
        callee.code.start(&mut wave, stopped.first_item, &place, &callee.arguments);
        wave.paths.start(lanes, wave.paths.op);
        let entered = wave.clone();
        let mut group = (*before).clone();
        group.waves[seat.wave].state = wave;

        let traps = vec![false; callee.code.len()];
        let plan = Arc::new(Plan { code: callee.code, ..(*schedule.plan).clone() });
        let mut observer = Observer::new(plan.clone(), Arc::default());
        let mut output = Output::new(1);
        observer.journal = Some(Journal::default());
        let refusal = loop {
            schedule.cache.refresh();
            match group.take_turn(&plan, seat, SLICE, &traps, &mut schedule.cache, &mut observer, &mut output) {
                Turn::Failed(_, failure) => break Some(failure.finding.description.clone()),
                _ if group.waves[seat.wave].state.paths.live.is_empty() => break None,
                _ if !group.waves[seat.wave].can_run() => {
                    break Some("it waits at a barrier, which one lane cannot open".into());
                }
                _ if abandon() => break Some("it was interrupted".into()),
                _ => {}
            }
        };
        let mut journal = observer.journal.unwrap_or_default();
        if let Some(why) = refusal {
            journal.undo(&mut schedule.cache);
            return Err(Error::Failed(format!("the call was undone: {why}")));
        }

        let after = &group.waves[seat.wave].state;
        let mut result = vec![0; callee.result_size + 8];
        for (column, field) in &callee.result {
            if let Some(bytes) = result.get_mut(field.offset as usize..field.offset as usize + usize::from(field.size))
            {
                word_into(bytes, after.columns.get(*column, lane));
            }
        }
        result.truncate(callee.result_size);

        let changed: Vec<_> = columns
            .into_iter()
            .filter(|&column| after.columns.get(column, lane) != entered.columns.get(column, lane))
            .collect();
        if !changed.is_empty()
            || group.local != before.local
            || !journal.is_empty()
            || after.written[..stopped.written.len()] != stopped.written[..]
        {
            let own = schedule.group_mut(seat.group);
            let state = &mut own.waves[seat.wave].state;
            changed.into_iter().for_each(|column| state.columns.set(column, lane, after.columns.get(column, lane)));
            state.written.copy_from_slice(&after.written[..stopped.written.len()]);
            for (unwritten, (old, new)) in own.unwritten.iter_mut().zip(own.local.iter().zip(&group.local)) {
                *unwritten &= old == new;
            }
            own.local.clone_from(&group.local);
            if let Some(open) = &mut schedule.observer.journal {
                open.append(journal.by_debugger());
            }
            self.note_edit(index, None);
        }
        let text = Output::join(&[output]);
        if !text.is_empty() {
            self.report(Event::Output(Stream::Stdout, text));
        }
        Ok(result)
    }
}
