// SPDX-License-Identifier: LGPL-3.0-only

//! flux-accounting's limits on each bank's running jobs and nodes.

use super::job::{Job, Phase};
use super::world::World;
use killbot_engine::model::accounting::{self, LIFTABLE};
use killbot_engine::model::request::Shape;
use killbot_engine::{JobId, LimitSurvey, Query};

pub const BANKS: [&str; 3] = ["lab:default", "lab:ice", "sea:ice"];
const LIMIT: &str = LIFTABLE[0];

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub jobs: u32,
    pub nodes: u32,
    /// On pending jobs. No world reaches it, but an update of a pending job would use it up.
    pub pending: Option<u32>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Accounting {
    /// None if it is not loaded.
    pub limits: Option<Limits>,
}

pub fn is_charged(job: &Job) -> bool {
    matches!(job.phase, Phase::Run | Phase::Cleanup) && !job.shares.is_empty()
}

fn nodes_charged(job: &Job) -> u32 {
    if let Shape::Nodes { count, .. } = job.demand.shape { count } else { 1 }
}

/// The jobs and nodes of those of a bank's jobs that `counts` picks.
fn usage(world: &World, bank: &str, counts: impl Fn(&Job) -> bool) -> (u32, u32) {
    let jobs = world.jobs().filter(|job| *job.facts.bank == *bank && counts(job));
    jobs.fold((0, 0), |sum, job| (sum.0 + 1, sum.1 + nodes_charged(job)))
}

impl Accounting {
    /// Whether the job is within its limits beside the jobs that `counts` picks.
    pub fn admits(&self, world: &World, job: &Job, counts: impl Fn(&Job) -> bool) -> bool {
        self.limits.is_none_or(|most| {
            let (jobs, nodes) = usage(world, &job.facts.bank, counts);
            jobs < most.jobs && nodes + nodes_charged(job) <= most.nodes
        })
    }

    /// The jobs that it would let go in one look, in order of submission.
    pub fn review(&self, world: &World) -> Vec<JobId> {
        let mut released = Vec::new();
        for job in world.jobs_in(Phase::Depend).filter(|job| job.over_limit) {
            if self.admits(world, job, |other| is_charged(other) || released.contains(&other.id()))
            {
                released.push(job.id());
            }
        }
        released
    }

    /// Whether a look would let go of gated jobs alone. The host pokes its way past those.
    pub fn would_stop_at_gates(&self, world: &World) -> bool {
        let released = self.review(world);
        !released.is_empty() && released.iter().all(|&id| world.job(id).history.gate.is_some())
    }

    pub fn survey(&self, world: &World, query: &Query) -> LimitSurvey {
        let dependencies = query.dependents.iter().map(|&id| {
            let job = world.job(id);
            let limit = job.over_limit.then(|| LIMIT.to_owned());
            (id, limit.into_iter().chain(job.history.gate.clone()).collect())
        });
        let limits = self.limits.filter(|_| query.accounting);
        LimitSurvey {
            accounting: limits.map(|most| accounting::Accounting::parse(&answer(world, most))),
            dependencies: dependencies.collect(),
        }
    }
}

fn answer(world: &World, Limits { jobs: most_jobs, nodes: most_nodes, pending }: Limits) -> String {
    let most_pending = pending.unwrap_or(i32::MAX as u32);
    let banks = BANKS.map(|bank| {
        let (jobs, nodes) = usage(world, bank, is_charged);
        let held: Vec<String> = world
            .jobs_in(Phase::Depend)
            .filter(|job| job.over_limit && *job.facts.bank == *bank)
            .map(|job| format!(r#""{}":{{"deps":["{LIMIT}"]}}"#, job.id().0))
            .collect();
        format!(
            r#"{{"bank_name":"{bank}","max_run_jobs":{most_jobs},"cur_run_jobs":{jobs},
            "max_nodes":{most_nodes},"cur_nodes":{nodes},"max_cores":999,"cur_cores":0,
            "max_sched_jobs":{most_pending},"queue_usage":{{}},"held_jobs":{{{}}}}}"#,
            held.join(",")
        )
    });
    let banks = banks.join(",");
    format!(r#"{{"queues":{{}},"mf_priority_map":[{{"userid":0,"banks":[{banks}]}}]}}"#)
}
