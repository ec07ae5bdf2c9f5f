// SPDX-License-Identifier: LGPL-3.0-only

//! The lines of runs that requeues make, so that a job's ids work after Flux has purged them.
//!
//! Nothing here is stored. A load learns each line that is not over from its latest run's eventlog,
//! or from its debt.

use super::dependency::End;
use killbot_engine::JobId;
use killbot_engine::stored::{self, Entry};
use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};

/// Lines that are over are remembered for those who come to ask, at some 200 bytes each.
const MOST_ENDED: usize = 32_768;

/// How a line's last run ended.
#[derive(Clone, Debug, PartialEq)]
pub struct Ending {
    pub end: End,
    pub exit_code: u8,
    /// Why a job that was preempted has not come back.
    pub no_requeue: Option<String>,
}

impl Ending {
    pub fn read(eventlog: &[Entry]) -> Self {
        Self { end: End::read(eventlog), exit_code: stored::exit_code(eventlog), no_requeue: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Line {
    pub user: u32,
    pub first: JobId,
    pub latest: JobId,
    pub restarts: u32,
}

impl Line {
    /// Of a job that has not been requeued.
    pub fn new(user: u32, job: JobId) -> Self {
        Self { user, first: job, latest: job, restarts: 0 }
    }

    /// The line up to this run.
    pub fn read(job: JobId, eventlog: &[Entry]) -> Option<Self> {
        let user = u32::try_from(eventlog.first()?.context["userid"].as_u64()?).ok()?;
        let first = stored::restart(eventlog).map_or(job, |restart| restart.first);
        Some(Self { user, first, latest: job, restarts: stored::requeue_count(eventlog) })
    }
}

struct Known {
    line: Line,
    /// Oldest first. After a load, those before the latest run's predecessor may be missing.
    ids: Vec<JobId>,
    ending: Option<Ending>,
}

#[derive(Default)]
struct Table {
    by_first: BTreeMap<JobId, Known>,
    firsts: BTreeMap<JobId, JobId>,
    ended: VecDeque<JobId>,
}

impl Table {
    fn get(&self, id: JobId) -> Option<&Known> {
        self.by_first.get(self.firsts.get(&id)?)
    }

    fn note(&mut self, line: Line, earlier: Option<JobId>) -> &mut Known {
        let known = Known { line, ids: Vec::new(), ending: None };
        let known = self.by_first.entry(line.first).or_insert(known);
        for id in [line.first].into_iter().chain(earlier).chain([line.latest]) {
            if self.firsts.insert(id, line.first).is_none() {
                known.ids.push(id);
            }
        }
        if line.restarts > known.line.restarts {
            (known.line, known.ending) = (line, None);
        }
        known
    }
}

#[derive(Default)]
pub struct Runs(RefCell<Table>);

impl Runs {
    /// An earlier run of a line that is known changes nothing.
    pub fn note(&self, line: Line) {
        self.0.borrow_mut().note(line, None);
    }

    /// Takes the eventlog of a job that is older than the load.
    pub fn recover(&self, job: JobId, eventlog: &[Entry]) {
        if let Some(line) = Line::read(job, eventlog).filter(|line| line.restarts > 0) {
            self.0.borrow_mut().note(line, stored::predecessor(eventlog));
        }
    }

    pub fn end(&self, line: Line, ending: Ending) {
        let table = &mut *self.0.borrow_mut();
        let known = table.note(line, None);
        if known.line.latest == line.latest && known.ending.replace(ending).is_none() {
            table.ended.push_back(line.first);
        }
        if table.ended.len() > MOST_ENDED
            && let Some(oldest) = table.ended.pop_front()
            && table.by_first.get(&oldest).is_some_and(|known| known.ending.is_some())
        {
            for id in table.by_first.remove(&oldest).into_iter().flat_map(|known| known.ids) {
                table.firsts.remove(&id);
            }
        }
    }

    /// By any id in it.
    pub fn line_of(&self, id: JobId) -> Option<Line> {
        Some(self.0.borrow().get(id)?.line)
    }

    pub fn ending_of(&self, id: JobId) -> Option<Ending> {
        self.0.borrow().get(id)?.ending.clone()
    }

    pub fn run_after(&self, id: JobId) -> Option<JobId> {
        self.0.borrow().get(id)?.ids.iter().copied().filter(|&other| other > id).min()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SUCCESS: Ending = Ending { end: End::Succeeded, exit_code: 0, no_requeue: None };

    fn run(first: u64, latest: u64, restarts: u32) -> Line {
        Line { user: 7, first: JobId(first), latest: JobId(latest), restarts }
    }

    #[test]
    fn every_id_leads_to_the_latest_in_whatever_order_they_are_learned() {
        let runs = Runs::default();
        runs.note(run(1, 9, 2));
        runs.end(run(1, 5, 1), SUCCESS);
        assert_eq!([1, 5, 9].map(|id| runs.line_of(JobId(id))), [Some(run(1, 9, 2)); 3]);
        assert_eq!(
            [1, 5, 9].map(|id| runs.run_after(JobId(id))),
            [Some(JobId(5)), Some(JobId(9)), None]
        );
        assert_eq!((runs.ending_of(JobId(1)), runs.line_of(JobId(2))), (None, None));
    }

    #[test]
    fn only_lines_that_are_over_are_forgotten() {
        let runs = Runs::default();
        runs.note(run(1, 2, 1));
        runs.end(run(3, 4, 1), SUCCESS);
        (10..10 + MOST_ENDED as u64).for_each(|id| runs.end(run(id, id, 0), SUCCESS));
        assert_eq!(
            [1, 3, 4, 10].map(|id| runs.line_of(JobId(id)).is_some()),
            [true, false, false, true]
        );
    }
}
