// SPDX-License-Identifier: LGPL-3.0-only

//! What has been done: the records and other notices on their way out, and the counts.

use super::victims::Notice;
use crate::action::Action;
use crate::job::Eviction;
use crate::model::job_id::JobId;
use crate::model::time::Instant;
use crate::planner::Instance;
use crate::policy::cap::RecentKills;
use crate::record::{Event, Record, Victim};
use crate::state::{JobMap, JobTable};
use crate::view::Counters;
use std::collections::VecDeque;

/// A decision may have tens of thousands of victims, so they are described a slice at a time.
const VICTIMS_IN_SLICE: usize = 4096;

#[derive(Debug, Default)]
pub struct Journal {
    /// Each with the victims that have yet to be described in it.
    outbox: VecDeque<(Action, std::vec::IntoIter<JobId>)>,
    pub counters: Counters,
    pub kills: RecentKills,
    /// For whose job each victim was chosen. That job may be gone by the time it stops.
    pub charged: JobMap<u32>,
    /// The last victim to have run to its end. Its stop is reported next.
    pub finished: Option<JobId>,
    /// The same for one that has saved on its signal, with when it got that.
    pub saved: Option<(JobId, Instant)>,
}

/// A running job, with what it would lose if it were ended now.
pub fn describe(jobs: &JobTable, now: Instant, id: JobId) -> Option<Victim> {
    let job = jobs.running(id)?;
    Some(Victim {
        party: (&jobs[id].facts).into(),
        nodes: job.shares.len() as u32,
        cores: job.size.cores,
        gpus: job.size.gpus,
        lost_seconds: now.since(job.saved).seconds(),
        kept_seconds: 0.0,
    })
}

impl Journal {
    pub fn push(&mut self, action: Action) {
        self.outbox.push_back((action, Default::default()));
    }

    pub fn record(&mut self, now: Instant, event: Event) {
        self.push(Action::Record(Box::new(Record::new(now.seconds(), event))));
    }

    pub fn record_decision(&mut self, now: Instant, decision: Event, victims: Vec<JobId>) {
        let record = Box::new(Record::new(now.seconds(), decision));
        self.outbox.push_back((Action::Record(record), victims.into_iter()));
    }

    pub fn is_empty(&self) -> bool {
        self.outbox.is_empty()
    }

    pub fn next_action(&mut self, jobs: &JobTable, now: Instant) -> Option<Action> {
        let (action, undescribed) = self.outbox.front_mut()?;
        if let Action::Record(record) = action
            && let Event::Decision { victims, .. } = &mut record.event
        {
            victims.reserve(undescribed.len());
            let slice = undescribed.by_ref().take(VICTIMS_IN_SLICE);
            victims.extend(slice.filter_map(|id| describe(jobs, now, id)));
        }
        match undescribed.len() {
            0 => self.outbox.pop_front().map(|(action, _)| action),
            _ => Some(Action::Yield),
        }
    }

    /// A victim is about to stop. Returns whether that is a plan's kill.
    /// An `order` comes with whether it stands for a time limit that was cut.
    pub fn record_stop(
        &mut self,
        instance: &Instance,
        now: Instant,
        (job, notice): (JobId, Notice),
        order: Option<(Eviction, bool)>,
    ) -> bool {
        let (jobs, early) = (&instance.cluster.jobs, !notice.is_ended);
        let charged = self.charged.swap_remove(&job);
        let Some(mut victim) = describe(jobs, now, job) else { return false };
        let (id, has_finished) = (notice.warning.into(), self.finished == Some(job));
        if has_finished {
            victim.lost_seconds = 0.0;
        } else if let Some((_, signalled)) = self.saved.filter(|it| it.0 == job) {
            let lost = now.since(signalled).seconds().min(victim.lost_seconds);
            (victim.kept_seconds, victim.lost_seconds) = (victim.lost_seconds - lost, lost);
        }
        if notice.is_by_order(job) {
            if let Some((Eviction { by, .. }, cut)) = order {
                self.counters.evictions += u64::from(!cut);
                self.counters.lost_core_hours += victim.lost_core_hours();
                self.record(now, Event::Eviction { victim, by, early, cut });
            }
            return false;
        }
        if has_finished {
            self.counters.finished_in_grace += 1;
            self.record(now, Event::Finish { id, victim });
            return false;
        }
        self.counters.kills += 1;
        self.counters.lost_core_hours += victim.lost_core_hours();
        let user = charged.or(jobs.get(notice.warning.waiter).map(|it| it.facts.user));
        self.kills.add(&instance.settings, now, user);
        self.record(now, Event::Kill { id, victim, early });
        true
    }
}
