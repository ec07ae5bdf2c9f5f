//! A model of Slurm's choice.

use std::cmp::Reverse;

use killbot_engine::search::{Chooser, Fit, Problem};

use crate::replay::Time;

const PASSES: usize = 3;

/// Removes jobs in order until the job fits, and tries again in a better order.
#[derive(Clone, Copy, Debug)]
pub enum Slurm {
    /// Its default: by class, then by node count.
    SmallestFirst,
    /// `PreemptParameters=youngest_first`.
    YoungestFirst,
}

impl Chooser for Slurm {
    fn choose(&self, problem: &Problem) -> Option<Vec<usize>> {
        let jobs = &problem.candidates;
        let mut order: Vec<usize> = (0..jobs.len()).collect();
        match self {
            Self::SmallestFirst => {
                order.sort_by_key(|&at| (Time(jobs[at].class), jobs[at].nodes, jobs[at].id))
            }
            Self::YoungestFirst => {
                order.sort_by_key(|&at| Reverse((Time(jobs[at].started), jobs[at].id)))
            }
        }
        for pass in 1..=PASSES {
            let length = problem.prefix_that_fits(&order)?;
            let mut placed = vec![false; problem.sites.len()];
            for part in Fit::without(problem, order[..length].iter().copied()).placement() {
                placed[part.site as usize] = true;
            }
            let shared_nodes = |at: usize| {
                problem.parts_of(at).iter().filter(|part| placed[part.site as usize]).count()
            };
            if pass == PASSES || length <= 1 {
                order.truncate(length);
                order.retain(|&at| shared_nodes(at) > 0);
                break;
            }
            order[..length].rotate_right(1);
            order[1..length].sort_by_cached_key(|&at| Reverse(shared_nodes(at)));
        }
        Some(order)
    }
}
