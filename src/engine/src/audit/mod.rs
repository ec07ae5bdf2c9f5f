// SPDX-License-Identifier: LGPL-3.0-only

//! What came of each kill. It watches each decision's handover, from its first victim's stop until
//! shortly after its victims' resources have come back, whatever becomes of the plan meanwhile.

use crate::action::Action;
use crate::model::job_id::JobId;
use crate::model::time::{Duration, Instant};
use crate::planner::Instance;
use crate::record::{DecisionId, Event, Record, VICTIMS_IN_LINE, Verdict};
use crate::state::{JobSet, Stage};
use crate::survey::Housekeeping;
use crate::view::Counters;
use std::collections::{BTreeMap, VecDeque};

/// How long the scheduler has to give out what has come back.
const SHORTLY: Duration = Duration::from_seconds(3.0);
/// Open handovers are swept this often, so that a job's events need not look for them.
const SWEEP_PERIOD: Duration = Duration::from_seconds(1.0);
/// However many handovers end in a row.
const SHORTEST_SWEEP_PERIOD: Duration = Duration::from_seconds(0.1);
/// No event tells of housekeeping, so it takes surveys.
const SURVEY_PERIOD: Duration = Duration::from_seconds(2.0);

/// A victim that has stopped.
#[derive(Debug)]
struct Stopped {
    job: JobId,
    ranks: Box<[u32]>,
    /// [`Heirs::starts`] when it stopped.
    starts: u64,
    /// One that finished gets no verdict, but its resources are waited for too.
    is_kill: bool,
    /// It held an allowance that the preemptor waited for, which is of use on any node.
    frees_limit: bool,
}

/// Where normal jobs have started, while any handover was watched.
#[derive(Debug, Default)]
struct Heirs {
    starts: u64,
    /// By rank, the number of the last start there.
    last_start: Vec<u64>,
}

impl Heirs {
    fn add(&mut self, ranks: impl Iterator<Item = usize>) {
        self.starts += 1;
        for rank in ranks {
            self.last_start.resize(self.last_start.len().max(rank + 1), 0);
            self.last_start[rank] = self.starts;
        }
    }

    fn took_nodes_of(&self, victim: &Stopped) -> bool {
        let mut starts = victim.ranks.iter().filter_map(|&rank| self.last_start.get(rank as usize));
        starts.any(|&start| start > victim.starts)
    }
}

/// How far the victims' resources have come.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Return {
    Out,
    /// The victims are inactive, and may be in housekeeping.
    Inactive,
    /// And a survey has been asked for since. An earlier one could miss their housekeeping.
    Asked,
    Back,
}

#[derive(Debug)]
struct Handover {
    id: DecisionId,
    victims: Vec<Stopped>,
    has_preemptor_started: bool,
    resources: Return,
    ends: Instant,
    is_given_up: bool,
}

impl Handover {
    /// Only [`Verdict::Useful`] is final before the handover ends.
    fn verdict(&self, victim: &Stopped, heirs: &Heirs) -> Verdict {
        match (self.has_preemptor_started, heirs.took_nodes_of(victim)) {
            (true, is_taken) if is_taken || victim.frees_limit => Verdict::Useful,
            _ if self.is_given_up => Verdict::Unknown,
            (true, _) => Verdict::Needless,
            (false, true) => Verdict::Diverted,
            (false, false) => Verdict::Futile,
        }
    }

    fn is_settled(&self, heirs: &Heirs) -> bool {
        let mut kills = self.victims.iter().filter(|victim| victim.is_kill);
        self.has_preemptor_started && kills.all(|it| self.verdict(it, heirs) == Verdict::Useful)
    }

    /// The last to stop are the likeliest to be there still, so they come first.
    fn any_victim(&self, is_there: impl Fn(JobId) -> bool) -> bool {
        self.victims.iter().rev().any(|victim| is_there(victim.job))
    }
}

#[derive(Debug, Default)]
pub struct Audit {
    open: BTreeMap<(JobId, u64), Handover>,
    /// Open handovers whose preemptor has just started, which most often settles them.
    started: Vec<(JobId, u64)>,
    /// Judged a slice at a time.
    ended: VecDeque<Handover>,
    outbox: VecDeque<Record>,
    heirs: Heirs,
    next_sweep: Instant,
    wants_survey: bool,
    next_survey: Instant,
    /// Only those of verdicts.
    counters: Counters,
}

impl Audit {
    pub fn add_to(&self, others: Counters) -> Counters {
        let Counters { diverted_kills, futile_kills, needless_kills, unjudged_kills, .. } =
            self.counters;
        Counters { diverted_kills, futile_kills, needless_kills, unjudged_kills, ..others }
    }

    /// When there is next something to do.
    pub fn due(&self) -> Instant {
        if !(self.outbox.is_empty() && self.ended.is_empty() && self.started.is_empty()) {
            return Instant::EPOCH;
        }
        if self.open.is_empty() { Instant::NEVER } else { self.next_sweep }
    }

    // What happens to jobs.

    /// A victim that still runs is about to enter CLEANUP.
    pub fn victim_stopping(
        &mut self,
        instance: &Instance,
        now: Instant,
        id: DecisionId,
        job: JobId,
        is_kill: bool,
    ) {
        let jobs = &instance.cluster.jobs;
        let Some(running) = jobs.running(job) else { return };
        if self.open.is_empty() {
            (self.next_sweep, self.wants_survey) = (now + SWEEP_PERIOD, false);
        }
        let ends = now + instance.settings.plan_timeout();
        let handover = self.open.entry(id.key()).or_insert_with(|| Handover {
            id,
            victims: Vec::new(),
            has_preemptor_started: jobs.running(id.waiter).is_some()
                || jobs.in_cleanup(id.waiter).is_some(),
            resources: Return::Out,
            ends,
            is_given_up: false,
        });
        (handover.resources, handover.ends) = (Return::Out, ends);
        handover.victims.push(Stopped {
            job,
            ranks: running.shares.iter().map(|share| share.rank).collect(),
            starts: self.heirs.starts,
            is_kill,
            frees_limit: jobs.get(id.waiter).is_some_and(|preemptor| {
                preemptor.stage == Stage::Depend
                    && preemptor.association() == jobs[job].association()
            }),
        });
        self.next_sweep.bring_forward(ends);
        self.counters.unjudged_kills += u64::from(is_kill);
    }

    pub fn job_started(&mut self, instance: &Instance, id: JobId) {
        if self.open.is_empty() {
            return;
        }
        let jobs = &instance.cluster.jobs;
        if let Some(job) = jobs.running(id).filter(|_| !jobs[id].is_standby()) {
            self.heirs.add(job.ranks());
        }
        for (&key, handover) in self.open.range_mut((id, 0)..=(id, u64::MAX)) {
            handover.has_preemptor_started = true;
            self.started.push(key);
        }
    }

    /// The engine is about to be dropped, so what is not yet known never will be.
    pub fn give_up(&mut self) {
        let open = std::mem::take(&mut self.open).into_values();
        self.ended.extend(open.map(|handover| Handover { is_given_up: true, ..handover }));
    }

    // Housekeeping.

    pub fn survey_due(&self) -> Instant {
        if self.wants_survey && !self.open.is_empty() { self.next_survey } else { Instant::NEVER }
    }

    /// Returns whether a survey is wanted. If so, one must be asked for now.
    pub fn begin_survey(&mut self, now: Instant) -> bool {
        if !std::mem::take(&mut self.wants_survey) || self.open.is_empty() {
            return false;
        }
        for handover in self.open.values_mut().filter(|it| it.resources == Return::Inactive) {
            handover.resources = Return::Asked;
        }
        self.next_survey = now + SURVEY_PERIOD;
        true
    }

    pub fn take_survey(&mut self, now: Instant, housekeeping: &[Housekeeping]) {
        let mut cleaning = None;
        for handover in self.open.values_mut().filter(|it| it.resources == Return::Asked) {
            let cleaning = cleaning
                .get_or_insert_with(|| JobSet::from_iter(housekeeping.iter().map(|it| it.job)));
            if handover.any_victim(|job| cleaning.contains(&job)) {
                handover.resources = Return::Inactive;
            } else {
                handover.resources = Return::Back;
                handover.ends.bring_forward(now + SHORTLY);
            }
        }
    }

    // Verdicts.

    /// `has_victims_left` says whether any of a decision's victims still runs.
    pub fn next_action(
        &mut self,
        instance: &Instance,
        now: Instant,
        has_victims_left: impl Fn(DecisionId) -> bool,
    ) -> Option<Action> {
        if self.due() > now {
            return None;
        }
        while let Some(key) = self.started.pop() {
            if self.open.get(&key).is_some_and(|handover| handover.is_settled(&self.heirs)) {
                self.ended.extend(self.open.remove(&key));
            }
        }
        if self.next_sweep <= now {
            self.sweep(instance, now, has_victims_left);
        }
        while self.outbox.is_empty() && !self.ended.is_empty() {
            self.judge_slice(now);
        }
        self.outbox.pop_front().map(|record| Action::Record(Box::new(record)))
    }

    fn sweep(
        &mut self,
        instance: &Instance,
        now: Instant,
        has_victims_left: impl Fn(DecisionId) -> bool,
    ) {
        let (mut next_sweep, jobs) = (now + SWEEP_PERIOD, &instance.cluster.jobs);
        self.wants_survey = false;
        let mut has_ended = |handover: &mut Handover| {
            if has_victims_left(handover.id) {
                handover.resources = Return::Out;
                handover.ends = now + instance.settings.plan_timeout();
                return false;
            }
            if handover.ends <= now || handover.is_settled(&self.heirs) {
                return true;
            }
            if handover.resources == Return::Out
                && !handover.any_victim(|job| jobs.get(job).is_some())
            {
                handover.resources = Return::Inactive;
            }
            // A survey that was asked for may have failed.
            self.wants_survey |= matches!(handover.resources, Return::Inactive | Return::Asked);
            next_sweep.bring_forward(handover.ends);
            false
        };
        let ended = Vec::from_iter(
            self.open.iter_mut().filter_map(|(&key, it)| has_ended(it).then_some(key)),
        );
        self.ended.extend(ended.iter().filter_map(|key| self.open.remove(key)));
        self.next_sweep = next_sweep.max(now + SHORTEST_SWEEP_PERIOD);
    }

    fn judge_slice(&mut self, now: Instant) {
        let Some(handover) = self.ended.front_mut() else { return };
        let rest = handover.victims.len().saturating_sub(VICTIMS_IN_LINE);
        let mut verdicts: BTreeMap<Verdict, Vec<JobId>> = BTreeMap::new();
        for victim in handover.victims.split_off(rest).iter().filter(|victim| victim.is_kill) {
            let verdict = handover.verdict(victim, &self.heirs);
            verdicts.entry(verdict).or_default().push(victim.job);
            self.counters.unjudged_kills -= 1;
            self.counters.diverted_kills += u64::from(verdict.is_diverted());
            self.counters.futile_kills += u64::from(verdict == Verdict::Futile);
            self.counters.needless_kills += u64::from(verdict == Verdict::Needless);
        }
        for (verdict, jobs) in verdicts {
            let event = Event::Verdict { id: handover.id, verdict, jobs };
            self.outbox.push_back(Record::new(now.seconds(), event));
        }
        if handover.victims.is_empty() {
            self.ended.pop_front();
        }
    }
}

#[cfg(test)]
mod tests;
