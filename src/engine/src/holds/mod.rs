// SPDX-License-Identifier: LGPL-3.0-only

//! The only writer of priorities and constraints. It has [`decide`] judge each job as it comes and
//! after each pass, a slice at a time, and issues the changes that follow.
//!
//! No job is known here to have room. So one that any claim binds is held, unless the last pass has
//! let it go on trial.

mod changes;
mod parking;
mod standing;
mod trials;

pub use changes::HELD;

use crate::action::Action;
use crate::claims::{Claim, Contender, Decision, OpenTo, decide};
use crate::model::constraint::Constraint;
use crate::model::job_id::JobId;
use crate::model::time::{Duration, Instant};
use crate::planner::{HoldsSnapshot, Instance, Verdicts};
use crate::reason::{Hold, HoldCause};
use crate::state::{Cluster, Job, JobMap, JobSet, NodeSet, Pending, Place};
use changes::{Changes, Wanted};
use fixedbitset::FixedBitSet;
use std::collections::VecDeque;
use std::sync::Arc;

/// Jobs judged in one slice, if their constraints are simple and the claims few.
const SLICE: u64 = 2500;
/// Constraints that are new, each of which takes a sweep over the nodes.
const EVALUATIONS_IN_SLICE: u64 = 16;
/// So many claims take as long to try as the rest of a job's judgment.
const CLAIMS_IN_JOB: u64 = 16;
/// A job with more terms in its constraints is taken to want every node.
const MOST_TERMS: u64 = 64;
/// Standby jobs past so many are beyond what a scheduler looks at.
const SHALLOW_BACKLOG: usize = 64;

/// Whom the plugin may hold.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Mode {
    #[default]
    Nobody,
    /// The instance does not answer, and only a pass could tell when to let a normal job go.
    Standby,
    Anyone,
}

/// What has been changed since a survey was last asked for.
#[derive(Clone, Copy, Debug, Default)]
pub struct News {
    /// The scheduler may have yet to see a hold.
    pub any_held: bool,
    /// A normal job has been held or let go, which bears on the jobs behind it.
    pub needs_pass: bool,
}

#[derive(Debug, Default)]
pub struct Holds {
    mode: Mode,
    claims: standing::Claims,
    /// The normal jobs that are to be held.
    held: JobSet,
    parking: parking::Parking,
    trials: trials::Trials,
    /// The nodes of each job that has no time limit, and is not held.
    endless: JobMap<NodeSet>,
    /// What the last pass found, which knew who has room.
    reasons: JobMap<Hold>,
    withheld_cores: u64,
    unjudged: Vec<JobId>,
    /// The normal jobs after this place are to be judged again, or with None all of them.
    unjudged_after: Option<Option<Place>>,
    /// So are the loose standby jobs.
    has_unjudged_loose: bool,
    changes: Changes,
    nudges: VecDeque<JobId>,
    pub news: News,
}

impl Holds {
    pub fn mode(&self) -> Mode {
        self.mode
    }

    pub fn is_in_force(&self, id: JobId) -> bool {
        self.changes.is_held(id)
    }

    pub fn holds(&self, id: JobId) -> bool {
        self.held.contains(&id)
    }

    pub fn parks(&self, id: JobId) -> bool {
        self.parking.parked().contains(&id)
    }

    /// The standby jobs that the scheduler can see.
    pub fn loose(&self) -> &JobSet {
        self.parking.loose()
    }

    /// How many normal jobs are held, how many standby jobs are parked, and how many jobs are steered.
    pub fn count(&self) -> (usize, usize, usize) {
        (self.held.len(), self.parking.parked().len(), self.changes.steered().len())
    }

    pub fn withheld_cores(&self) -> u64 {
        if self.held.is_empty() && self.parking.parked().is_empty() {
            0
        } else {
            self.withheld_cores
        }
    }

    pub fn why(&self, instance: &Instance, now: Instant, job: &Job) -> Option<Hold> {
        let (id, jobs) = (job.facts.id, &instance.cluster.jobs);
        if !self.holds(id) && !self.parks(id) {
            return None;
        }
        let hold = self
            .reasons
            .get(&id)
            .copied()
            .or_else(|| self.decide(instance, now, &self.contender(instance, job)));
        let mut hold = hold.unwrap_or(Hold { job: None, cause: HoldCause::NoRoom });
        // A claim that stands for many jobs may bear the name of one that has gone.
        if hold.job.is_some_and(|id| jobs.get(id).is_none_or(|it| it.since.is_none())) {
            hold.job =
                jobs.pending().normal().first().filter(|it| **it < job.place()).map(|it| it.job);
        }
        Some(hold)
    }

    /// Whether normal jobs are held, or may have to be as time passes.
    pub fn binds_normal_jobs(&self) -> bool {
        !self.held.is_empty() || self.claims.sized().iter().any(binds_normal_peers)
    }

    pub fn manages_backlog(&self) -> bool {
        self.mode != Mode::Nobody && !(self.parking.parked().is_empty() && self.trials.is_empty())
    }

    /// Whether the job's rivals are held, as they must be before any is ended for it.
    pub fn sees_through(&self, id: JobId) -> bool {
        self.claims.turn_of(id).is_some_and(|turn| turn.has_kill())
    }

    pub fn has_work(&self) -> bool {
        self.changes.has_work() || self.has_unjudged() || !self.nudges.is_empty()
    }

    /// For a pass that begins.
    pub fn snapshot(&mut self, now: Instant) -> HoldsSnapshot {
        self.claims.begin_pass();
        let is_normal = |id| !self.parking.loose().contains(&id);
        let any_held = !self.held.is_empty() || self.manages_backlog();
        let (mut exposed, mut last) = (FixedBitSet::new(), None);
        let steered: JobMap<_> =
            self.changes.steered().filter(|it| it.2 > now).map(|it| (it.0, it.1.clone())).collect();
        for (_, nodes) in self.endless.iter().filter(|it| any_held && !steered.contains_key(it.0)) {
            if last.replace(nodes).is_none_or(|last| !Arc::ptr_eq(last, nodes)) {
                exposed.union_with(nodes);
            }
        }
        let guarded = self.claims.sized().iter().filter(|it| it.open_to == OpenTo::JobsGoneInTime);
        HoldsSnapshot {
            any_parked: self.manages_backlog(),
            any_normal_bound: !self.held.is_empty() || self.trials.jobs().any(is_normal),
            guarded: guarded.map(|it| it.owner.id()).collect(),
            waiting: self.claims.waiting().into(),
            on_trial: self.trials.jobs().collect(),
            refused: self.trials.refused(now),
            resting: self.trials.resting(now),
            exposed,
            steered,
            steered_for: self.changes.steered_for().clone(),
        }
    }

    /// Takes up a pass's verdicts. Returns when it should look again at the jobs that it has let go.
    pub fn adopt(
        &mut self,
        instance: &Instance,
        [began, now]: [Instant; 2],
        verdicts: Verdicts,
        is_partial: bool,
    ) -> Instant {
        if self.mode == Mode::Nobody {
            return Instant::NEVER;
        }
        let Verdicts { mut claims, mut trials, holds, withheld_cores, .. } = verdicts;
        // A pass that was cut short knows nothing of the jobs behind the cut.
        if is_partial {
            trials.clear();
            claims.retain(|it| it.open_to == OpenTo::Nobody);
            claims.extend(
                self.claims.sized().iter().filter(|it| it.open_to != OpenTo::Nobody).cloned(),
            );
        }
        self.claims.set_sized(claims);
        self.claims.prune(instance);
        let view = instance.claims_view(now, None);
        trials.retain(|&id, _| {
            let job = instance.cluster.jobs.get(id).filter(|job| job.is_pending());
            job.is_some_and(|job| {
                decide(&self.contender(instance, job), self.claims.unseen(), &view)
                    == Decision::Release
            })
        });
        self.unjudged.extend(self.trials.begin(now, trials));
        self.unjudged.extend(self.changes.steered().map(|it| it.0));
        (self.reasons, self.withheld_cores) = (holds, withheld_cores);
        self.has_unjudged_loose |= self.claims.sized().iter().any(Claim::binds_peers);
        if self.binds_normal_jobs() {
            self.judge_normal_after(None);
        }
        let steering_ends = self.changes.steered().map(|it| it.2).filter(|&time| time > now);
        steering_ends.fold(self.trials.next_review(began), Instant::min)
    }

    /// Takes up a change of mode, or of the settings, the nodes, the queues or the scheduler.
    pub fn reconsider(&mut self, instance: &Instance, now: Instant, mode: Mode) {
        self.mode = mode;
        self.claims.forget_waiting();
        self.unjudged.extend(self.trials.begin(now, JobMap::default()));
        if mode != Mode::Anyone {
            self.claims.set_sized(Vec::new());
        }
        if mode == Mode::Nobody {
            self.unjudged.extend(self.parking.parked().iter().chain(&self.held));
            return self.unjudged.extend(self.changes.steered().map(|it| it.0));
        }
        // The first are judged at once, so that a standby job that arrives finds them.
        self.has_unjudged_loose = true;
        self.judge_normal_after(None);
        self.judge_slice(instance, now);
    }

    /// The settings have changed the places or roles of these jobs.
    pub fn judge_again(&mut self, jobs: &[JobId]) {
        self.unjudged.extend(jobs);
    }

    /// A job has entered SCHED, has a new priority of its own, or has been updated.
    pub fn job_moved(&mut self, instance: &Instance, now: Instant, job: &Job) {
        let id = job.facts.id;
        self.unjudged.extend(self.trials.recall(now, |it| it == id));
        self.reasons.swap_remove(&id);
        self.claims.prune(instance);
        if self.claims.note_move(job.place()) {
            self.judge_normal_after(None);
        }
        self.judge(instance, now, job, true);
        self.recall_behind(instance, now, job);
    }

    /// A normal job must have its chance before those that it outranks, or that could pass it while
    /// it is held.
    fn recall_behind(&mut self, instance: &Instance, now: Instant, job: &Job) {
        let (place, is_held) = (job.place(), self.holds(job.facts.id));
        let is_behind = |id| {
            let other = instance.cluster.jobs[id].place();
            other.level() < place.level()
                || (is_held && place < other && self.claims.turn_of(id).is_none())
        };
        if job.is_pending() && !job.is_in_backlog() {
            self.unjudged.extend(self.trials.recall(now, is_behind));
        }
    }

    /// A job has been through PRIORITY and is as it was, but for our hold.
    pub fn job_returned(&mut self, instance: &Instance, now: Instant, job: &Job) {
        self.judge(instance, now, job, false);
    }

    /// Room is coming free, which a job that was let go could take.
    pub fn job_stopped(&mut self, now: Instant) {
        if self.claims.all().next().is_some() {
            self.unjudged.extend(self.trials.recall(now, |_| true));
        }
    }

    /// Flux has given a job a priority of its own, so a hold of ours is void.
    pub fn void(&mut self, id: JobId) {
        self.changes.set_held(id, false);
    }

    /// A job has left SCHED.
    pub fn forget(&mut self, instance: &Instance, now: Instant, id: JobId) {
        self.changes.forget(id);
        self.held.swap_remove(&id);
        self.endless.swap_remove(&id);
        self.parking.forget(id);
        self.trials.forget(now, id);
        self.claims.prune(instance);
    }

    /// Whether a job should be held, which the host then does on the spot.
    pub fn hold_now(&mut self, id: JobId) -> bool {
        let is_wanted = self.holds(id) || self.parks(id);
        if is_wanted {
            self.changes.set_held(id, true);
        }
        is_wanted
    }

    pub fn nudge(&mut self, jobs: Vec<JobId>) {
        self.nudges.extend(jobs);
    }

    pub fn next_action(&mut self, instance: &Instance, now: Instant) -> Option<Action> {
        let jobs = &instance.cluster.jobs;
        if self.has_unjudged() {
            self.judge_slice(instance, now);
            return Some(Action::Yield);
        }
        while let Some(id) = self.changes.peek() {
            let job = jobs.get(id);
            let wanted = wanted(&self.held, &self.parking, &self.trials, id);
            if let Some(action) = self.changes.make(now, job.map(|job| (job, wanted))) {
                self.news.any_held |= matches!(action, Action::SetPriority { priority: HELD, .. });
                self.news.needs_pass |= !jobs[id].is_in_backlog();
                if matches!(
                    action,
                    Action::Steer { .. }
                        | Action::Cut { .. }
                        | Action::SetPriority { priority: 1.., .. }
                ) {
                    self.recall_behind(instance, now, &jobs[id]);
                }
                return Some(action);
            }
        }
        // A nudge changes the job's priority for a moment, which would let a held job start.
        std::iter::from_fn(|| self.nudges.pop_front()).find_map(|id| {
            let job = jobs.get(id).filter(|job| job.is_pending() && !self.changes.is_held(id))?;
            Some(Action::Nudge { job: id, priority: job.priority })
        })
    }

    fn has_unjudged(&self) -> bool {
        self.unjudged_after.is_some() || self.has_unjudged_loose || !self.unjudged.is_empty()
    }

    fn judge_normal_after(&mut self, place: Option<Place>) {
        self.unjudged_after = Some(self.unjudged_after.map_or(place, |it| it.min(place)));
    }

    /// Normal jobs come first and in order, for each binds those behind it.
    fn next_unjudged(&mut self, pending: &Pending) -> Option<JobId> {
        if let Some(place) =
            self.unjudged_after.take().and_then(|it| pending.normal_after(it).next())
        {
            self.unjudged_after = Some(Some(place));
            return Some(place.job);
        }
        if std::mem::take(&mut self.has_unjudged_loose) && !self.parking.loose().is_empty() {
            self.changes.deep_from = pending.backlog().nth(SHALLOW_BACKLOG).copied();
            self.unjudged.extend(self.parking.loose());
        }
        self.unjudged.pop()
    }

    fn judge_slice(&mut self, instance: &Instance, now: Instant) {
        let Cluster { jobs, nodes, .. } = &instance.cluster;
        let (mut work, each) = (0, 1 + self.claims.sized().len() as u64 / CLAIMS_IN_JOB);
        while work < SLICE
            && let Some(id) = self.next_unjudged(jobs.pending())
        {
            let evaluations = nodes.evaluations();
            if let Some(job) = jobs.get(id) {
                self.judge(instance, now, job, false);
            }
            work += each + (nodes.evaluations() - evaluations) * SLICE / EVALUATIONS_IN_SLICE;
        }
    }

    fn judge(&mut self, instance: &Instance, now: Instant, job: &Job, is_new: bool) {
        let id = job.facts.id;
        let contender =
            (self.mode != Mode::Nobody && job.is_pending()).then(|| self.contender(instance, job));
        let may_hold = contender.as_ref().filter(|_| !self.trials.includes(id));
        let mut is_held = may_hold.is_some_and(|it| self.decide(instance, now, it).is_some());
        match &contender {
            Some(it) if job.is_in_backlog() => {
                is_held |= may_hold.is_some()
                    && self.parking.keeps(id, &it.list, || idle_room(instance, job));
                if is_held { self.parking.park(id, &it.list) } else { self.parking.let_go(id) }
            }
            None if job.is_pending() && job.is_in_backlog() => self.parking.let_go(id),
            _ => self.parking.forget(id),
        }
        _ = match is_held && !job.is_in_backlog() {
            true => self.held.insert(id),
            false => self.held.swap_remove(&id),
        };
        match contender.as_ref().filter(|it| !is_held && it.time_limit == Duration::FOREVER) {
            Some(it) => _ = self.endless.insert(id, it.nodes.clone()),
            None => _ = self.endless.swap_remove(&id),
        }
        self.changes.want(now, job, wanted(&self.held, &self.parking, &self.trials, id));
        if let Some(it) = contender.filter(|_| !job.is_in_backlog()) {
            self.note_claim(instance, job, &it, is_new);
        }
    }

    /// A normal job binds those that it outranks from its arrival, and if it is held those behind it.
    fn note_claim(&mut self, instance: &Instance, job: &Job, contender: &Contender, is_new: bool) {
        let cluster = &instance.cluster;
        let binds_only_standby = self.mode == Mode::Standby
            || cluster.survey().stopped_queues.contains(&job.facts.queue);
        let binds_more = self.claims.note_waiting(contender, binds_only_standby, is_new);
        let holds_more = self.holds(job.facts.id) && self.claims.note_held(contender);
        let has_lower = cluster
            .jobs
            .pending()
            .normal()
            .last()
            .is_some_and(|it| it.level() < job.place().level());
        self.has_unjudged_loose |= binds_more && !self.parking.loose().is_empty();
        if holds_more || (binds_more && has_lower) {
            self.judge_normal_after(Some(job.place()));
        }
    }

    fn decide(&self, instance: &Instance, now: Instant, job: &Contender) -> Option<Hold> {
        match decide(job, self.claims.all(), &instance.claims_view(now, None)) {
            Decision::Hold(hold) => Some(hold),
            _ => None,
        }
    }

    fn contender(&self, instance: &Instance, job: &Job) -> Contender {
        let request = job.facts.request.as_ref().ok();
        let simple =
            request.map(|it| &it.constraint).filter(|it| it.terms_within(MOST_TERMS).is_some());
        let nodes = instance.cluster.nodes.matching(simple.unwrap_or(&Constraint::default())).nodes;
        let mut contender = Contender::new(job, instance.list_of(job), nodes);
        contender.turn = self.claims.turn_of(job.facts.id).unwrap_or(contender.turn);
        contender
    }
}

fn binds_normal_peers(claim: &Claim) -> bool {
    claim.binds_peers()
        && (!claim.owner.is_standby() || claim.open_to == OpenTo::JobsWithTimeLimits)
}

fn wanted<'a>(
    held: &JobSet,
    parking: &parking::Parking,
    trials: &'a trials::Trials,
    id: JobId,
) -> Wanted<'a> {
    match trials.steering_of(id) {
        _ if held.contains(&id) || parking.parked().contains(&id) => Wanted::Held,
        Some(steering) => Wanted::Steered(steering),
        None => Wanted::Free,
    }
}

/// For about how many jobs like this one the idle cores would do.
fn idle_room(Instance { cluster, scheduler, .. }: &Instance, job: &Job) -> usize {
    let Ok(shape) = job.facts.request.as_ref().map(|it| it.shape) else { return 0 };
    let (nodes, cores) = cluster.nodes.size();
    let each = match scheduler.takes_whole_nodes(shape) {
        true => cores / nodes.max(1),
        false => shape.each().cores.into(),
    };
    let idle = cores.saturating_sub(cluster.ledger().cores());
    (idle / (each * u64::from(shape.count())).max(1)) as usize
}
