// SPDX-License-Identifier: LGPL-3.0-only

//! Figures that show what a change to the engine does. They judge nothing.

use super::scene::{Seen, Stop};
use crate::faults::cluster::{Ranks, ranks_of};
use crate::faults::script::Setup;
use crate::faults::world::{DAWN, World};
use killbot_engine::{Action, JobId};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

/// Sums by name, which add up over runs.
#[derive(Default)]
pub struct Figures(BTreeMap<&'static str, f64>);

impl Figures {
    fn add(&mut self, name: &'static str, amount: f64) {
        *self.0.entry(name).or_default() += amount;
    }

    pub fn merge(&mut self, other: &Self) {
        other.0.iter().for_each(|(name, amount)| self.add(name, *amount));
    }

    pub fn get(&self, name: &str) -> f64 {
        self.0.get(name).copied().unwrap_or(0.0)
    }
}

impl fmt::Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let per = |part, whole| self.get(part) / self.get(whole).max(1.0);
        write!(f, "jobs={} kills={}", self.get("jobs"), self.get("kills"))?;
        write!(
            f,
            " futile={:.3} needless={:.3}",
            per("futile", "kills"),
            per("needless", "kills")
        )?;
        write!(f, " rewarned={:.3}", per("rewarned", "warnings"))?;
        write!(f, " reprioritized={:.1}", per("priority changes", "jobs"))?;
        write!(f, " steered={:.3}", per("steers", "jobs"))?;
        write!(f, " wait={:.1}", per("wait", "normal jobs"))
    }
}

struct Kill {
    time: f64,
    preemptor: JobId,
    freed: Ranks,
    /// A normal job started on its nodes within the handover time.
    served: bool,
}

/// A kill that served no normal job is needless if its preemptor started in time all the same, and
/// futile if not. Waits are those of normal jobs, up to the end of the storm.
pub struct Meter {
    handover: f64,
    calm: f64,
    kills: Vec<Kill>,
    warned: BTreeSet<(JobId, JobId)>,
    /// In which load each job was last warned.
    warned_in: BTreeMap<JobId, u32>,
    figures: Figures,
}

impl Meter {
    pub fn new(setup: &Setup) -> Self {
        Self {
            handover: setup.handover,
            calm: DAWN + setup.storm,
            kills: Vec::new(),
            warned: BTreeSet::new(),
            warned_in: BTreeMap::new(),
            figures: Figures::default(),
        }
    }

    pub fn observe(&mut self, world: &World, seen: Seen) {
        let mut count = |name| self.figures.add(name, 1.0);
        match seen {
            Seen::Stop { job, how: Stop::Kill { by } } => {
                count("kills");
                if !world.job(by).outranks_by_tier_or_class(world.job(job)) {
                    count("reclaims");
                }
                if self.warned_in.get(&job).is_some_and(|&load| load < world.plugin.loads) {
                    count("kills after a reload");
                }
                let freed = ranks_of(&world.job(job).shares);
                self.kills.push(Kill { time: world.time, preemptor: by, freed, served: false });
            }
            Seen::Start { job, shares } if world.job(job).facts.class.is_infinite() => {
                let kills = self.kills.iter_mut().rev();
                let recent = kills.take_while(|kill| world.time <= kill.time + self.handover);
                recent.for_each(|kill| kill.served |= kill.freed & ranks_of(shares) != 0);
            }
            Seen::Arrival(job) if world.job(job).is_held() => {
                count("priority changes");
            }
            Seen::Action(&Action::Warn { job, warning, .. }) => {
                count("warnings");
                self.warned_in.insert(job, world.plugin.loads);
                if !self.warned.insert((job, warning.waiter)) {
                    count("rewarned");
                }
            }
            Seen::Action(&Action::SetPriority { priority, .. }) => {
                count("priority changes");
                if priority == 0 {
                    count("holds");
                }
            }
            Seen::Action(Action::Reprieve { .. }) => count("reprieves"),
            Seen::Retired { is_requeued: true, .. } => count("requeues"),
            Seen::Action(Action::Steer { .. }) => count("steers"),
            Seen::Stop { how: Stop::Order, .. } => count("evictions"),
            Seen::Action(Action::Gate { .. }) => count("gates"),
            Seen::Ledger(_) => count("ledgers read"),
            _ => {}
        }
    }

    pub fn finish(mut self, world: &World) -> Figures {
        for kill in self.kills.iter().filter(|kill| !kill.served) {
            let started = world.job(kill.preemptor).started <= kill.time + self.handover;
            self.figures.add(if started { "needless" } else { "futile" }, 1.0);
        }
        let jobs = world.every_job_ever();
        self.figures.add("jobs", jobs.len() as f64);
        for job in jobs.iter().filter(|job| job.facts.class.is_infinite()) {
            self.figures.add("normal jobs", 1.0);
            self.figures.add("wait", (job.started.min(self.calm) - job.waiting_since).max(0.0));
        }
        self.figures
    }
}
