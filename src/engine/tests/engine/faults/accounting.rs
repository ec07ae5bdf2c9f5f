//! flux-accounting's limits on each bank's running jobs and nodes.

use super::world::{Job, Phase, World};
use killbot_engine::model::accounting::{Accounting, LIFTABLE};
use killbot_engine::model::request::Shape;
use killbot_engine::{JobId, LimitSurvey, Query};

pub const BANKS: [&str; 2] = ["lab:default", "lab:ice"];
const LIMIT: &str = LIFTABLE[0];

fn nodes_charged(job: &Job) -> u32 {
    if let Shape::Nodes { count, .. } = job.shape { count } else { 1 }
}

impl World {
    /// The jobs and nodes of those of a bank's jobs that `counts` picks.
    fn usage(&self, bank: &str, counts: impl Fn(&Job) -> bool) -> (u32, u32) {
        let jobs = self.jobs.iter().filter(|job| *job.facts.bank == *bank && counts(job));
        jobs.fold((0, 0), |sum, job| (sum.0 + 1, sum.1 + nodes_charged(job)))
    }

    pub fn is_charged(job: &Job) -> bool {
        matches!(job.phase, Phase::Run | Phase::Cleanup) && !job.shares.is_empty()
    }

    pub fn is_within_limits(&self, job: &Job, counts: impl Fn(&Job) -> bool) -> bool {
        let (jobs, nodes) = self.usage(&job.facts.bank, counts);
        self.limits.is_none_or(|most| jobs < most.0 && nodes + nodes_charged(job) <= most.1)
    }

    /// Lets go of held jobs in order of submission, as far as the limits allow in one look.
    pub fn review_limits(&mut self) {
        let held = self.jobs_in(Phase::Depend).filter(|job| job.over_limit);
        let mut released = Vec::new();
        for job in held {
            let counts =
                |other: &Job| Self::is_charged(other) || released.contains(&other.facts.id);
            if self.is_within_limits(job, counts) {
                released.push(job.facts.id);
            }
        }
        for id in released {
            self.job_mut(id).over_limit = false;
            self.leave_depend_if_free(id);
        }
    }

    pub fn leave_depend_if_free(&mut self, id: JobId) {
        let job = self.job(id);
        if job.phase == Phase::Depend && !job.over_limit && job.history.gate.is_none() {
            self.note_arrival(id);
            self.enter(id, Phase::Sched, false);
        }
    }

    pub fn limit_survey(&self, query: &Query) -> LimitSurvey {
        let dependencies = query.dependents.iter().map(|&id| {
            let job = self.job(id);
            let limit = job.over_limit.then(|| LIMIT.to_owned());
            (id, limit.into_iter().chain(job.history.gate.clone()).collect())
        });
        let limits = self.limits.filter(|_| query.accounting);
        LimitSurvey {
            accounting: limits.map(|limits| Accounting::parse(&self.query_answer(limits))),
            dependencies: dependencies.collect(),
        }
    }

    fn query_answer(&self, (most_jobs, most_nodes): (u32, u32)) -> String {
        let banks = BANKS.map(|bank| {
            let (jobs, nodes) = self.usage(bank, Self::is_charged);
            let held: Vec<String> = self
                .jobs_in(Phase::Depend)
                .filter(|job| job.over_limit && *job.facts.bank == *bank)
                .map(|job| format!(r#""{}":{{"deps":["{LIMIT}"]}}"#, job.facts.id.0))
                .collect();
            format!(
                r#"{{"bank_name":"{bank}","max_run_jobs":{most_jobs},"cur_run_jobs":{jobs},
                "max_nodes":{most_nodes},"cur_nodes":{nodes},"max_cores":999,"cur_cores":0,
                "queue_usage":{{}},"held_jobs":{{{}}}}}"#,
                held.join(",")
            )
        });
        let banks = banks.join(",");
        format!(r#"{{"queues":{{}},"mf_priority_map":[{{"userid":0,"banks":[{banks}]}}]}}"#)
    }
}
