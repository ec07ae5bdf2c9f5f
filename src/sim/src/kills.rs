//! Judges each kill by what happened on the machine, not by what the engine recorded.

use std::collections::HashMap;

use crate::replay::{Config, Preemption, Run};

/// Seconds allowed on top of the time that victims may take to leave.
const SLACK: f64 = 1.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The waiting job started at once, and the victim's nodes went to it or to another job of a
    /// greater class that was waiting: the scheduler may swap the places of two such jobs.
    Useful,
    /// The waiting job started at once, but elsewhere, and no such job took the victim's nodes.
    Bypassed,
    /// The waiting job was still waiting after its victims had had time to leave.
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
    let allowed = config.settings.grace + config.exit_delay + SLACK;
    let mut by_start: Vec<&Run> = runs.iter().filter(|run| run.job.class > 0.0).collect();
    by_start.sort_by(|a, b| a.started.total_cmp(&b.started));
    let passed_on = |victim: &Run, at: f64| {
        let later = &by_start[by_start.partition_point(|run| run.started < at)..];
        let mut in_time = later.iter().take_while(|run| run.started <= at + allowed);
        in_time.any(|run| {
            run.queued <= at
                && run.job.class > victim.job.class
                && run.started >= victim.ended
                && run.overlaps(victim)
        })
    };
    let judge = |victim: &'a Run| {
        let Preemption { waiter, at, .. } = victim.preemption?;
        let waiter = *by_id.get(&waiter)?;
        let verdict = if waiter.started > at + allowed {
            Verdict::Futile
        } else if passed_on(victim, at) {
            Verdict::Useful
        } else {
            Verdict::Bypassed
        };
        Some(Kill { victim, waiter, at, verdict })
    };
    let mut kills: Vec<_> = runs.iter().filter_map(judge).collect();
    kills.sort_by(|a, b| a.at.total_cmp(&b.at).then(a.victim.id.cmp(&b.victim.id)));
    kills
}
