//! The table of active jobs, with the indexes that keep each event's cost constant.

use crate::job::{JobFacts, Warning};
use crate::model::bank::Kin;
use crate::model::job_id::JobId;
use crate::model::resources::Share;
use crate::reason::Reason;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// Iteration order depends only on the operations, so a replay gives the same result.
pub(super) type JobMap<T> = indexmap::IndexMap<JobId, T, rustc_hash::FxBuildHasher>;
pub(super) type JobSet = indexmap::IndexSet<JobId, rustc_hash::FxBuildHasher>;

/// A place in the scheduler's order; less is earlier.
pub(super) type Place = (Reverse<u32>, JobId);

/// A time as a key. Times are not negative, so their bits sort as they do.
pub(super) fn time_key(time: f64) -> u64 {
    time.max(0.0).to_bits()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    New,
    Depend,
    Priority,
    Sched,
    Run,
    Cleanup,
}

#[derive(Debug)]
pub(super) struct Job {
    pub facts: JobFacts,
    pub stage: Stage,
    /// Its own, whatever lift or hold is in place.
    pub priority: u32,
    pub expedited: bool,
    /// The lift or hold that has been applied.
    pub imposed: Option<u32>,
    /// The last round of claims in which it was judged.
    pub judged: u64,
    /// When it began to wait for what it now waits for; None while it is held.
    pub since: Option<f64>,
    /// When next to ask whether only a limit holds it back.
    pub limit_check: f64,
    /// Plans that ended jobs for it and then failed.
    pub failed_plans: u32,
    /// No plan is made for it before this.
    pub resting_until: f64,
    /// How many of its plans have timed out while it had room, or before their turn came.
    pub rests: u8,
    /// What the last pass that reached it concluded.
    pub reason: Option<Reason>,
    /// The kind of reason in its memo.
    pub shown: Option<std::mem::Discriminant<Reason>>,
}

impl Job {
    pub fn new(facts: JobFacts) -> Self {
        Self {
            facts,
            stage: Stage::New,
            priority: 0,
            expedited: false,
            imposed: None,
            judged: 0,
            since: None,
            limit_check: 0.0,
            failed_plans: 0,
            resting_until: 0.0,
            rests: 0,
            reason: None,
            shown: None,
        }
    }

    pub fn place(&self) -> Place {
        (Reverse(self.priority), self.facts.id)
    }

    /// In SCHED, and held by nobody but us.
    pub fn is_in_line(&self) -> bool {
        self.stage == Stage::Sched && self.priority > 0
    }

    pub fn association(&self) -> Association {
        (self.facts.user, self.facts.bank.clone())
    }
}

/// A user in a bank.
pub(super) type Association = (u32, Arc<str>);

/// A running job. What a sweep reads is copied here, to lie together in memory.
#[derive(Debug)]
pub(super) struct Tenant {
    pub class: f64,
    pub since: f64,
    /// When it started or last saved its state.
    pub saved: f64,
    pub rate: f64,
    /// Infinite if it has no limit.
    pub expires: f64,
    /// The grace that it asked for; infinite if it takes the site's.
    pub grace: f64,
    /// After a failed attempt to end it, it is left alone until then.
    pub immune_until: f64,
    pub priority: u32,
    pub default_repo: bool,
    pub user: u32,
    pub kin: Kin,
    pub queue: Arc<str>,
    pub shares: Box<[Share]>,
    /// The waiting job whose plan counts on its end. Its shares then count as coming.
    pub earmark: Option<JobId>,
    pub doom: Option<Box<Doom>>,
}

/// A victim that has been warned or ended.
#[derive(Clone, Copy, Debug)]
pub(super) struct Doom {
    pub warning: Warning,
    /// False for a job that is ended with no grace.
    pub warned: bool,
    /// When its fatal exception was raised.
    pub ended: Option<f64>,
}

impl Tenant {
    pub fn promise_ends(&self) -> f64 {
        self.since + self.class
    }

    /// From when it can be chosen: its grace may overlap the end of its promise.
    #[inline]
    pub fn eligible_from(&self, site_grace: f64) -> f64 {
        (self.promise_ends() - self.grace.min(site_grace)).max(self.immune_until)
    }
}

/// A job in CLEANUP.
#[derive(Debug)]
pub(super) struct Leaver {
    pub since: f64,
    pub shares: Box<[Share]>,
}

/// The waiting jobs, in the orders in which they are needed.
#[derive(Debug, Default)]
pub(super) struct Waiting {
    /// Jobs in SCHED that no other may pass, in the scheduler's order.
    pub contenders: BTreeSet<Place>,
    /// Standby jobs in SCHED, likewise.
    pub backlog: BTreeSet<Place>,
    /// Jobs that exert pressure once they have waited, longest wait first.
    pub by_wait: BTreeSet<(u64, JobId)>,
    /// How many contenders each queue has.
    pub queues: BTreeMap<Arc<str>, usize>,
    /// Jobs in DEPEND that a limit may be holding back, by when to ask.
    pub limit_checks: BTreeSet<(u64, JobId)>,
}

impl Waiting {
    /// Lists or unlists a job according to its fields, which must not change in between.
    pub fn set_listed(&mut self, job: &Job, listed: bool) {
        fn set<T: Ord>(set: &mut BTreeSet<T>, key: T, listed: bool) {
            let _ = if listed { set.insert(key) } else { set.remove(&key) };
        }
        let (id, standby) = (job.facts.id, job.facts.is_standby());
        match (job.stage, job.since) {
            (Stage::Depend, _) if !standby && !job.facts.bank.is_empty() => {
                set(&mut self.limit_checks, (time_key(job.limit_check), id), listed);
            }
            (Stage::Sched, Some(_)) if standby && !job.expedited => {
                set(&mut self.backlog, job.place(), listed);
            }
            (Stage::Sched, Some(since)) => {
                set(&mut self.contenders, job.place(), listed);
                if !standby {
                    set(&mut self.by_wait, (time_key(since), id), listed);
                }
                let count = self.queues.entry(job.facts.queue.clone()).or_default();
                *count = if listed { *count + 1 } else { *count - 1 };
                if *count == 0 {
                    self.queues.remove(&job.facts.queue);
                }
            }
            _ => {}
        }
    }

    /// When the job that has waited longest began to wait.
    pub fn earliest(&self) -> Option<f64> {
        self.earliest_from(0.0)
    }

    /// Likewise, of the jobs that began to wait at `time` or later.
    pub fn earliest_from(&self, time: f64) -> Option<f64> {
        let first = self.by_wait.range((time_key(time), JobId(0))..).next();
        first.map(|&(since, _)| f64::from_bits(since))
    }
}
