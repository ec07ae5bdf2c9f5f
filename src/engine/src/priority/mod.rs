// SPDX-License-Identifier: LGPL-3.0-only

//! Holds, which see that room reaches the job that it is meant for. Flux cannot reserve nodes.
//!
//! [`Overrides`] is their only writer. It judges jobs as they come and after each pass, a slice at
//! a time, and issues the differences between the holds that are wanted and those in force.

mod backlog;
mod guards;

use crate::action::Action;
use crate::model::job_id::JobId;
use crate::model::time::{Duration, Instant};
use crate::planner::{Instance, Protection, Snapshot};
use crate::scheduler::List;
use crate::settings::Admission;
use crate::state::{Cluster, Job, JobSet, Place};
use backlog::{Backlog, Demand};
use guards::Guards;
use std::cmp::Reverse;
use std::collections::{BTreeSet, VecDeque};

pub const HELD: u32 = 0;
/// Jobs judged in one slice, if their constraints are simple.
const SLICE: u64 = 2500;
/// Constraints that are new, each of which takes a sweep over the nodes.
const EVALUATIONS_IN_SLICE: u64 = 16;
/// A job with more terms in its constraints is taken to want every node.
const MOST_TERMS: u64 = 64;
/// Standby jobs past so many are beyond what a scheduler looks at.
const SHALLOW_BACKLOG: usize = 64;
/// Of the normal jobs, when a pass is told which are held.
const MOST_DESCRIBED: usize = 128;
/// After this long with no normal job, the head of the backlog is left to the scheduler.
const QUIET_AFTER: Duration = Duration::from_seconds(60.0);

/// The scheduler may run between any two changes. In this order, no job is ever ahead of one
/// that it passes neither before nor after them all, but for the order within a deep backlog.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Change {
    /// Flux files each held job by searching from the last. So the far end of a backlog is held
    /// first to last, which for 10,000 jobs saves seconds, while its head keeps the scheduler busy.
    ParkDeep(Place),
    Park(Reverse<Place>),
    Hold(Reverse<Place>),
    Release(Place),
    Unpark(Place),
}

impl Change {
    fn job(self) -> JobId {
        match self {
            Self::ParkDeep(place) | Self::Release(place) | Self::Unpark(place) => place.job,
            Self::Park(Reverse(place)) | Self::Hold(Reverse(place)) => place.job,
        }
    }
}

#[derive(Debug, Default)]
pub struct Overrides {
    /// False while nothing is to be held.
    is_active: bool,
    guards: Guards,
    /// The normal jobs that they hold.
    held: JobSet,
    backlog: Backlog,
    unjudged: Vec<JobId>,
    in_force: JobSet,
    /// Jobs for which that may differ from what is wanted.
    changes: BTreeSet<Change>,
    /// A hold has been issued since the last survey was asked for.
    any_new: bool,
    /// What a pass kept for a normal job that was held may now be free for others.
    any_released: bool,
    deep_from: Option<Place>,
    /// When no normal job will have been pending for `QUIET_AFTER`.
    quiet_from: Option<Instant>,
    nudges: VecDeque<JobId>,
}

impl Overrides {
    pub fn is_in_force(&self, id: JobId) -> bool {
        self.in_force.contains(&id)
    }

    pub fn holds(&self, id: JobId) -> bool {
        self.held.contains(&id)
    }

    pub fn parks(&self, id: JobId) -> bool {
        self.backlog.is_parked(id)
    }

    /// How many normal jobs are held, and how many standby jobs are parked.
    pub fn count(&self) -> (usize, usize) {
        (self.held.len(), self.backlog.parked().len())
    }

    /// False while holds are only being undone.
    pub fn is_active(&self) -> bool {
        self.is_active
    }

    pub fn is_guarding(&self) -> bool {
        !self.guards.is_empty()
    }

    pub fn sees_through(&self, id: JobId) -> bool {
        self.guards.sees_through(id)
    }

    pub fn manages_backlog(&self) -> bool {
        self.is_active && self.backlog.is_managed()
    }

    pub fn describe_backlog(&mut self, instance: &Instance, now: Instant, snapshot: &mut Snapshot) {
        let first = first_normal(instance);
        snapshot.has_parked = self.manages_backlog();
        let normal = instance.cluster.jobs.pending().normal().iter().take(MOST_DESCRIBED);
        snapshot.held = normal.map(|place| place.job).filter(|&id| self.holds(id)).collect();
        snapshot.refused = self.backlog.refused(now, first);
        let stopped = &instance.cluster.survey().stopped_queues;
        let is_alone = instance.cluster.jobs.pending().queues().all(|it| stopped.contains(it));
        self.quiet_from = self.quiet_from.or(Some(now + QUIET_AFTER)).filter(|_| is_alone);
        snapshot.is_quiet = self.quiet_from.is_some_and(|time| time <= now);
    }

    /// Whether the scheduler may have yet to see a hold.
    pub fn any_new(&self) -> bool {
        self.any_new
    }

    /// Whether a normal job has been let go, so that another pass is due.
    pub fn take_releases(&mut self) -> bool {
        std::mem::take(&mut self.any_released)
    }

    pub fn note_survey(&mut self) {
        self.any_new = false;
    }

    pub fn has_work(&self) -> bool {
        !(self.changes.is_empty() && self.unjudged.is_empty() && self.nudges.is_empty())
    }

    /// Switches holds on or off, or takes up a change of the nodes or the scheduler.
    pub fn reconsider(&mut self, instance: &Instance, now: Instant, is_active: bool) {
        self.is_active = is_active;
        self.backlog.clear_demand();
        if is_active {
            // The first are judged at once, so that a standby job that arrives finds them.
            self.judge_loose(instance);
            self.judge_normal(instance);
            self.judge_slice(instance, now);
        } else {
            self.drop_guards();
            self.backlog.admit(Instant::EPOCH, JobSet::default());
            self.unjudged.extend(self.backlog.parked());
        }
    }

    /// Takes up a pass's conclusions. Returns when it should look again at the jobs that it has let
    /// go. While a plan `lifts_limit`, any standby job may be its rival.
    pub fn protect(
        &mut self,
        instance: &Instance,
        now: Instant,
        mut protection: Protection,
        is_whole: bool,
        lifts_limit: bool,
    ) -> Instant {
        if !self.is_active {
            return Instant::NEVER;
        }
        self.unjudged.extend(self.backlog.admit(now, std::mem::take(&mut protection.admitted)));
        if !is_whole {
            self.guards.hand_on_reservations(&mut protection);
            protection.would_delay.extend(self.held.iter().map(|&id| (id, true)));
        }
        if lifts_limit && self.backlog.add_demand(Demand { list: List::default(), nodes: None }) {
            self.judge_loose(instance);
        } else if !lifts_limit && first_normal(instance).is_none() {
            self.backlog.clear_demand();
        }
        self.guards = Guards::new(instance, protection);
        match self.guards.is_empty() {
            true => self.unjudged.extend(&self.held),
            false => self.judge_normal(instance),
        }
        self.backlog
            .next_review()
            .min(self.quiet_from.filter(|&time| time > now).unwrap_or(Instant::NEVER))
    }

    /// The settings have changed the places or roles of these jobs.
    pub fn judge_again(&mut self, jobs: &[JobId]) {
        self.unjudged.extend(jobs);
    }

    pub fn drop_guards(&mut self) {
        self.guards = Guards::default();
        self.unjudged.extend(&self.held);
    }

    /// A job has entered SCHED, has a new priority of its own, or has been updated.
    pub fn job_moved(&mut self, instance: &Instance, now: Instant, job: &Job) {
        if self.is_active && job.is_pending() && !job.is_in_backlog() {
            self.recall(instance, now);
            self.quiet_from = None;
            if self.sees_through(job.facts.id) {
                self.judge_normal(instance);
            }
        }
        if self.judge(instance, now, job) {
            self.judge_loose(instance);
        }
    }

    /// Room has appeared, or a job that wants it. A standby job that was let go must not take it.
    pub fn recall(&mut self, instance: &Instance, now: Instant) {
        if let first @ Some(_) = first_normal(instance) {
            self.unjudged.extend(self.backlog.recall(now, first));
        }
    }

    /// Flux has given a job a priority of its own, so a hold of ours is void.
    pub fn void(&mut self, id: JobId) {
        self.in_force.swap_remove(&id);
    }

    /// A job has left SCHED.
    pub fn forget(&mut self, instance: &Instance, id: JobId, has_plans: bool) {
        self.void(id);
        self.held.swap_remove(&id);
        self.backlog.forget(id);
        if !has_plans && first_normal(instance).is_none() {
            self.backlog.clear_demand();
        }
    }

    /// Whether a job should be held, which the host then does on the spot.
    pub fn hold_now(&mut self, id: JobId) -> bool {
        let is_wanted = self.holds(id) || self.parks(id);
        self.in_force.extend(is_wanted.then_some(id));
        is_wanted
    }

    pub fn nudge(&mut self, jobs: Vec<JobId>) {
        self.nudges.extend(jobs);
    }

    pub fn next_action(&mut self, instance: &Instance, now: Instant) -> Option<Action> {
        let jobs = &instance.cluster.jobs;
        if !self.unjudged.is_empty() {
            self.judge_slice(instance, now);
            return Some(Action::Yield);
        }
        while let Some(change) = self.changes.pop_first() {
            let Some(job) = jobs.get(change.job()) else { continue };
            match self.change_for(job) {
                Some(due) if due == change => {
                    self.void(change.job());
                    let priority = if self.hold_now(change.job()) { HELD } else { job.priority };
                    self.any_new |= priority == HELD;
                    if let Change::Release(_) = change {
                        self.any_released = true;
                        // It must have its chance before a standby job does.
                        self.unjudged.extend(self.backlog.admit(now, JobSet::default()));
                    }
                    return Some(Action::SetPriority { job: change.job(), priority });
                }
                other => self.changes.extend(other),
            }
        }
        // A nudge changes the job's priority for a moment, which would let a held job start.
        std::iter::from_fn(|| self.nudges.pop_front()).find_map(|id| {
            let job =
                jobs.get(id).filter(|job| job.is_pending() && !self.in_force.contains(&id))?;
            Some(Action::Nudge { job: id, priority: job.priority })
        })
    }

    /// The first is judged first.
    fn judge_normal(&mut self, instance: &Instance) {
        let normal = instance.cluster.jobs.pending().normal();
        self.unjudged.extend(normal.iter().rev().map(|place| place.job));
    }

    fn judge_loose(&mut self, instance: &Instance) {
        if !self.backlog.loose().is_empty() {
            self.deep_from =
                instance.cluster.jobs.pending().backlog().nth(SHALLOW_BACKLOG).copied();
            self.unjudged.extend(self.backlog.loose());
        }
    }

    fn judge_slice(&mut self, instance: &Instance, now: Instant) {
        let Cluster { jobs, nodes, .. } = &instance.cluster;
        let (mut work, mut any_new_demand) = (0, false);
        while let Some(id) = self.unjudged.pop_if(|_| work < SLICE) {
            let evaluations = nodes.evaluations();
            any_new_demand |= jobs.get(id).is_some_and(|job| self.judge(instance, now, job));
            work += 1 + (nodes.evaluations() - evaluations) * SLICE / EVALUATIONS_IN_SLICE;
        }
        if any_new_demand {
            self.judge_loose(instance);
        }
    }

    /// Returns whether it is a normal job that wants what no other did.
    fn judge(&mut self, instance: &Instance, now: Instant, job: &Job) -> bool {
        let (id, is_standby) = (job.facts.id, job.is_pending() && job.is_in_backlog());
        let mut demand = (self.is_active && job.is_pending()).then(|| demand_of(instance, job));
        if is_standby {
            let is_careful = instance.settings.admission == Admission::Careful;
            self.backlog.judge(id, demand.take(), is_careful, || idle_room(instance, job));
        } else {
            self.backlog.forget(id);
        }
        // Flux lets nothing hold an expedited job.
        let rival = demand.as_ref().filter(|_| self.is_guarding() && !job.expedited);
        if let Some(it) =
            rival.filter(|it| self.guards.holds(instance, now, job, it.nodes.as_ref()))
        {
            self.held.insert(id);
            if self.guards.note_held(&it.list, &it.nodes, job.place()) && self.unjudged.is_empty() {
                self.judge_normal(instance);
            }
        } else {
            self.held.swap_remove(&id);
        }
        self.changes.extend(self.change_for(job));
        demand.is_some_and(|it| self.backlog.add_demand(it))
    }

    fn change_for(&self, job: &Job) -> Option<Change> {
        let (id, place) = (job.facts.id, job.place());
        let is_deep = self.deep_from.is_some_and(|deep| place >= deep);
        match (self.is_in_force(id), self.holds(id), self.parks(id)) {
            (false, true, _) => Some(Change::Hold(Reverse(place))),
            (false, _, true) if is_deep => Some(Change::ParkDeep(place)),
            (false, _, true) => Some(Change::Park(Reverse(place))),
            (true, false, false) if job.is_in_backlog() => Some(Change::Unpark(place)),
            (true, false, false) => Some(Change::Release(place)),
            _ => None,
        }
    }
}

fn first_normal(instance: &Instance) -> Option<JobId> {
    instance.cluster.jobs.pending().normal().first().map(|place| place.job)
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

fn demand_of(instance: &Instance, job: &Job) -> Demand {
    let request = job.facts.request.as_ref().ok();
    let simple =
        request.map(|it| &it.constraint).filter(|it| it.terms_within(MOST_TERMS).is_some());
    Demand {
        list: instance.list_of(job),
        nodes: simple.map(|it| instance.cluster.nodes.matching(it).nodes),
    }
}
