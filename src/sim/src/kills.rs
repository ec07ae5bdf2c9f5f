//! Judges each kill by what happened on the machine, not by what the engine recorded.

use std::collections::HashMap;

use crate::replay::{Config, Preemption, Run};

/// Seconds allowed on top of the time that victims may take to leave.
const SLACK: f64 = 1.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The waiting job or one that outranks the victim started at once on one of the victim's nodes. The
    /// scheduler may swap the places of two such jobs, or a better one may arrive.
    Useful,
    /// No such job did, and the waiting job started at once elsewhere.
    Bypassed,
    /// No such job did, and the waiting job was still waiting after its victims had had time to leave.
    Futile,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        match self {
            Self::Useful => "useful",
            Self::Bypassed => "bypassed",
            Self::Futile => "futile",
        }
    }
}

pub struct Kill<'a> {
    pub victim: &'a Run,
    pub waiter: &'a Run,
    pub at: f64,
    pub verdict: Verdict,
}

/// Every kill among `runs`, in order of time.
pub fn kills<'a>(runs: &'a [Run], config: &Config) -> Vec<Kill<'a>> {
    let by_id: HashMap<_, _> = runs.iter().map(|run| (run.id, run)).collect();
    // A victim that heeds its warning leaves before others that use up their grace.
    let head_start = config.checkpoint_on_warning.map_or(0.0, |_| config.settings.longest_grace());
    let allowed = head_start + config.exit_delay + config.epilog + SLACK;
    let mut by_start: Vec<&Run> = runs.iter().collect();
    by_start.sort_by(|a, b| a.started.total_cmp(&b.started));
    let passed_on = |victim: &Run, waiter: &Run, at: f64| {
        let later = &by_start[by_start.partition_point(|run| run.started < at)..];
        let mut in_time = later.iter().take_while(|run| run.started <= at + allowed);
        // A job that takes back its share does not outrank its victims.
        let has_a_right = |run: &Run| run.id == waiter.id || run.job.outranks(&victim.job);
        in_time.any(|run| has_a_right(run) && run.overlaps(victim))
    };
    let judge = |victim: &'a Run| {
        let Preemption { waiter, at, .. } =
            victim.preemption.filter(|_| !victim.was_cut_short())?;
        let waiter = *by_id.get(&waiter)?;
        let verdict = if passed_on(victim, waiter, at) {
            Verdict::Useful
        } else if waiter.started > at + allowed {
            Verdict::Futile
        } else {
            Verdict::Bypassed
        };
        Some(Kill { victim, waiter, at, verdict })
    };
    let mut kills: Vec<_> = runs.iter().filter_map(judge).collect();
    kills.sort_by(|a, b| a.at.total_cmp(&b.at).then(a.victim.id.cmp(&b.victim.id)));
    kills
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::Policy;
    use crate::synthetic;
    use crate::workload::Job;
    use killbot_engine::JobId;
    use killbot_engine::model::resources::{Amount, NodeAmount};

    const NORMAL: f64 = f64::INFINITY;

    /// Of a kill on node 0 at time 100, with epilogs of up to 4 s, given the class, start and node
    /// of the preemptor and then of other jobs.
    fn verdict(starts: &[(f64, f64, u32)]) -> Verdict {
        let job = synthetic::workload(0).next().unwrap();
        let run = |(&(class, started, rank), id)| Run {
            id: JobId(id),
            job: Job { class, ..job.clone() },
            queued: started,
            started,
            ended: started + 102.0,
            shares: vec![NodeAmount { rank, amount: Amount::new(1, 0) }],
            preemption: (id == 0).then_some(Preemption {
                waiter: JobId(1),
                at: 100.0,
                saved_until: 0.0,
                saving: 0.0,
            }),
        };
        let runs: Vec<_> = [(0.0, 0.0, 0)].iter().chain(starts).zip(0..).map(run).collect();
        let config = Config { epilog: 4.0, ..Config::new(synthetic::CLUSTER, Policy::Minkill) };
        kills(&runs, &config)[0].verdict
    }

    #[test]
    fn a_kill_is_useful_if_any_normal_job_takes_the_node_within_the_longest_epilog() {
        assert_eq!(verdict(&[(NORMAL, 104.0, 0)]), Verdict::Useful);
        assert_eq!(verdict(&[(NORMAL, 500.0, 1), (NORMAL, 103.0, 0)]), Verdict::Useful);
    }

    #[test]
    fn otherwise_it_is_bypassed_or_futile_by_when_the_preemptor_starts() {
        assert_eq!(verdict(&[(NORMAL, 104.0, 1), (0.0, 103.0, 0)]), Verdict::Bypassed);
        assert_eq!(verdict(&[(NORMAL, 500.0, 1), (0.0, 103.0, 0)]), Verdict::Futile);
        assert_eq!(verdict(&[(NORMAL, 106.0, 0)]), Verdict::Futile);
    }
}
