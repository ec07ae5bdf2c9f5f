//! A model of Kubernetes's choice for a gang of pods (KEP-5710).

use std::cmp::Reverse;

use killbot_engine::model::resources::Amount;
use killbot_engine::search::{Chooser, Fit, Problem};

use crate::replay::Time;

/// Removes every candidate, places the job, and puts back each that still fits, oldest first.
#[derive(Clone, Copy, Debug)]
pub struct Kubernetes;

impl Chooser for Kubernetes {
    fn choose(&self, problem: &Problem) -> Option<Vec<usize>> {
        let jobs = &problem.candidates;
        let emptied = Fit::without(problem, 0..jobs.len());
        if !emptied.fits() {
            return None;
        }
        let mut free: Vec<Amount> =
            (0..problem.sites.len()).map(|site| emptied.free(site)).collect();
        for part in emptied.placement() {
            free[part.site as usize] -= part.amount;
        }
        let mut victims: Vec<usize> = (0..jobs.len()).collect();
        victims.sort_by_key(|&at| {
            (Reverse(Time(jobs[at].class)), Time(jobs[at].started), jobs[at].id)
        });
        victims.retain(|&at| {
            let parts = problem.parts_of(at);
            let fits = parts.iter().all(|part| free[part.site as usize].covers(part.amount));
            if fits {
                parts.iter().for_each(|part| free[part.site as usize] -= part.amount);
            }
            !fits
        });
        Some(victims)
    }
}
