//! A model of Kueue's choice, which is also OpenPBS's.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use killbot_engine::search::{Chooser, Fit, Problem};

use crate::replay::Time;

/// Lowest priority, then youngest, until the job fits; then, backwards, spares what it can.
#[derive(Clone, Copy, Debug)]
pub struct Kueue;

impl Chooser for Kueue {
    fn choose(&self, problem: &Problem) -> Option<Vec<usize>> {
        let jobs = problem.candidates.iter().zip(0u32..);
        // A heap, so that only the candidates that are reached are put in order.
        let mut order: BinaryHeap<_> = jobs
            .map(|(job, at)| {
                (Reverse(Time(job.class)), Reverse(job.priority), Time(job.started), at)
            })
            .collect();
        let mut fit = Fit::new(problem);
        let mut taken = Vec::new();
        while !fit.fits() {
            let next = order.pop()?.3 as usize;
            fit.take(next);
            taken.push(next);
        }
        Some(taken.into_iter().rev().filter(|&victim| !fit.try_spare(victim)).collect())
    }
}
