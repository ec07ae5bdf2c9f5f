// SPDX-License-Identifier: LGPL-3.0-only

//! What each victim has been told, whether for a plan or on an operator's order. An order's
//! warning names the victim itself as the job that it is for.

use super::journal::Journal;
use crate::action::Action;
use crate::job::Warning;
use crate::model::job_id::JobId;
use crate::model::time::{Duration, Instant};
use crate::planner::Instance;
use crate::record::{DecisionId, Event};
use crate::state::{JobMap, JobSet};
use std::rc::Rc;

const REPRIEVE_TAKES: Duration = Duration::from_seconds(crate::stored::REPRIEVE_TAKES);
/// A job must have time to act on a reprieve before the next warning.
const WARN_AGAIN_AFTER: Duration = Duration::from_seconds(0.3);
const REPRIEVES_IN_SLICE: usize = 2048;

/// Given to a running job that has been warned or ended.
#[derive(Clone, Copy, Debug)]
pub struct Notice {
    pub warning: Warning,
    /// Its fatal exception has been raised.
    pub is_ended: bool,
}

impl Notice {
    pub fn is_by_order(self, victim: JobId) -> bool {
        self.warning.waiter == victim
    }
}

/// What becomes of a warned job that no plan needs.
pub enum Fate {
    /// It stays warned until then.
    KeptUntil(Instant),
    /// It stays warned for an operator's order.
    Ordered,
}

#[derive(Debug, Default)]
pub struct Victims {
    /// A pass shares them, for they may be many.
    warnings: Rc<JobMap<Warning>>,
    /// Each with whether it had been warned.
    ended: JobMap<(Warning, bool)>,
    /// After an attempt to end it that came to nothing, a job is left alone until then.
    immune: JobMap<Instant>,
    /// Warned before a reload, and in no plan yet.
    orphans: Vec<JobId>,
    /// Warned, and let go of by a plan. Another may yet need them.
    spare: JobSet,
    /// A warning cannot be unsaid: a job that acts on it by this time is preempted all the same.
    reprieved: JobMap<(Warning, Instant)>,
    unheard: JobMap<Instant>,
}

impl Victims {
    pub fn notice(&self, id: JobId) -> Option<Notice> {
        let ended = || self.ended.get(&id).map(|&(warning, _)| Notice { warning, is_ended: true });
        self.warnings.get(&id).map(|&warning| Notice { warning, is_ended: false }).or_else(ended)
    }

    /// Of a job that is only warned.
    pub fn deadline(&self, id: JobId) -> Option<Instant> {
        self.warnings.get(&id).map(|warning| Instant::from_seconds(warning.deadline))
    }

    pub fn is_ended(&self, id: JobId) -> bool {
        self.ended.contains_key(&id)
    }

    /// The notice for which a job that stopped now would have been preempted.
    pub fn notice_on_stop(&self, now: Instant, id: JobId) -> Option<Notice> {
        let reprieved = self.reprieved.get(&id).filter(|(_, until)| now < *until);
        let reprieved = reprieved.map(|&(warning, _)| Notice { warning, is_ended: false });
        self.notice(id).or(reprieved)
    }

    /// The jobs that are immune, and when the first ceases to be.
    pub fn immune(&mut self, now: Instant) -> (JobSet, Instant) {
        self.immune.retain(|_, until| *until > now);
        let first = self.immune.values().copied().min().unwrap_or(Instant::NEVER);
        (self.immune.keys().copied().collect(), first)
    }

    /// The jobs that may have yet to hear of their reprieves, each with when it has.
    pub fn just_reprieved(&mut self, now: Instant) -> JobMap<Instant> {
        self.unheard.retain(|_, heard| *heard > now);
        self.unheard.clone()
    }

    pub fn recover(&mut self, id: JobId, warning: Warning) {
        Rc::make_mut(&mut self.warnings).insert(id, warning);
        self.orphans.push(id);
    }

    pub fn note_reprieve(&mut self, id: JobId, warning: Warning, heard: Instant) {
        let until = Instant::from_seconds(warning.deadline).max(heard);
        let earlier = self.reprieved.get(&id).map_or(Instant::EPOCH, |it| it.1);
        self.reprieved.insert(id, (warning, until.max(earlier)));
    }

    pub fn orphans(&self) -> impl Iterator<Item = (JobId, Warning)> + '_ {
        self.orphans.iter().filter_map(|&id| Some((id, self.notice(id)?.warning)))
    }

    pub fn take_orphans(&mut self) -> Vec<(JobId, Warning)> {
        let orphans = self.orphans().collect();
        self.orphans.clear();
        orphans
    }

    /// Those that stand, of jobs that have not been ended.
    pub fn warnings(&self) -> Rc<JobMap<Warning>> {
        self.warnings.clone()
    }

    /// A warned job passes to a decision, and keeps its deadline.
    pub fn pass_to(&mut self, victim: JobId, decision: DecisionId) -> Option<Instant> {
        let warning = match self.ended.get_mut(&victim) {
            Some((warning, _)) if warning.waiter == victim => return Some(Instant::EPOCH),
            Some((warning, _)) => warning,
            None => Rc::make_mut(&mut self.warnings).get_mut(&victim)?,
        };
        (warning.waiter, warning.decided) = (decision.waiter, decision.decided);
        Some(Instant::from_seconds(warning.deadline))
    }

    pub fn warn(&mut self, instance: &Instance, job: JobId, warning: Warning) -> Action {
        Rc::make_mut(&mut self.warnings).insert(job, warning);
        Action::Warn { job, warning, signal: instance.wishes_of(job).signal }
    }

    pub fn end(&mut self, job: JobId, warning: Warning) -> Action {
        let was_warned = self.forget(job);
        self.ended.insert(job, (warning, was_warned));
        Action::End { job, waiter: warning.waiter }
    }

    /// Returns whether the job had a notice.
    fn forget(&mut self, job: JobId) -> bool {
        self.ended.swap_remove(&job).is_some()
            || (self.warnings.contains_key(&job)
                && Rc::make_mut(&mut self.warnings).swap_remove(&job).is_some())
    }

    /// Returns the job for which it was to be ended, if it was.
    pub fn end_failed(
        &mut self,
        instance: &Instance,
        now: Instant,
        job: JobId,
        cause: String,
        journal: &mut Journal,
    ) -> Option<JobId> {
        let (warning, was_warned) = self.ended.swap_remove(&job)?;
        self.immune.insert(job, now + instance.settings.plan_timeout());
        journal.push(Action::Log(format!("could not preempt {job}: {cause}")));
        if warning.waiter != job {
            journal.counters.failed_kills += 1;
            journal.record(now, Event::KillFailed { id: warning.into(), job, cause });
        }
        if was_warned {
            self.reprieve(now, job, warning, journal);
        }
        Some(warning.waiter)
    }

    /// A plan no longer counts on these.
    pub fn let_go(&mut self, jobs: impl Iterator<Item = JobId>) {
        if !(self.warnings.is_empty() && self.ended.is_empty()) {
            self.spare.extend(
                jobs.filter(|job| self.warnings.contains_key(job) || self.ended.contains_key(job)),
            );
        }
    }

    pub fn has_spare(&self) -> bool {
        !self.spare.is_empty()
    }

    /// Reprieves the jobs that were let go, but for those in a plan again and those whose `fate`
    /// is to stay warned. Returns when to go on. One already ended is past saving.
    pub fn reprieve_spare(
        &mut self,
        instance: &Instance,
        now: Instant,
        planned: impl Iterator<Item = JobId>,
        fate: impl Fn(JobId, Warning) -> Fate,
        journal: &mut Journal,
    ) -> Instant {
        planned.for_each(|job| _ = self.spare.swap_remove(&job));
        let (mut next, before) = (Instant::NEVER, self.spare.len());
        for job in Vec::from_iter(self.spare.drain(..before.min(REPRIEVES_IN_SLICE))) {
            match self.notice(job) {
                Some(Notice { is_ended: true, .. }) => {
                    self.immune.insert(job, now + instance.settings.plan_timeout());
                }
                Some(Notice { warning, .. }) => match fate(job, warning) {
                    Fate::Ordered => {
                        self.pass_to(job, DecisionId { waiter: job, decided: warning.decided });
                    }
                    Fate::KeptUntil(time) if time > now => {
                        next.bring_forward(time);
                        self.spare.insert(job);
                    }
                    Fate::KeptUntil(_) => self.spare(now, job, journal),
                },
                None => {}
            }
        }
        if before > REPRIEVES_IN_SLICE && self.spare.len() < before { now } else { next }
    }

    /// A running job is about to stop. Returns its notice, and whether that still stood.
    pub fn stopping(&mut self, now: Instant, job: JobId) -> Option<(Notice, bool)> {
        let notice = self.notice_on_stop(now, job);
        self.reprieved.swap_remove(&job);
        let stands = self.forget(job);
        Some((notice?, stands))
    }

    /// Reprieves a job at once, if it is only warned.
    pub fn spare(&mut self, now: Instant, job: JobId, journal: &mut Journal) {
        if let Some(Notice { warning, is_ended: false }) = self.notice(job) {
            self.forget(job);
            self.reprieve(now, job, warning, journal);
        }
    }

    fn reprieve(&mut self, now: Instant, job: JobId, warning: Warning, journal: &mut Journal) {
        self.note_reprieve(job, warning, now + REPRIEVE_TAKES);
        self.unheard.insert(job, now + WARN_AGAIN_AFTER);
        journal.push(Action::Reprieve { job, waiter: warning.waiter });
        if warning.waiter != job {
            journal.counters.reprieves += 1;
            journal.record(now, Event::Reprieve { id: warning.into(), job });
        }
    }
}
