// SPDX-License-Identifier: LGPL-3.0-only

//! Why cores are idle, judged from the scheduler and the waiting jobs alone.

use killbot_engine::JobId;

use super::scheduler::{Ask, Scheduler};

/// Cores, or core-seconds once they are summed over time.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Idle {
    /// A waiting job fits, and the scheduler keeps the room for one that is ahead of it.
    pub before_reservation: f64,
    /// The scheduler would start jobs on them if the plugin let them go.
    pub under_holds: f64,
    /// No waiting job fits.
    pub too_small: f64,
}

pub struct Waiting {
    pub id: JobId,
    pub ask: Ask,
    /// The priority that it would have, if the plugin holds it.
    pub held_from: Option<u32>,
}

impl Idle {
    /// The free cores of a scheduler that has started all that it will.
    pub fn now(
        scheduler: &dyn Scheduler,
        now: f64,
        waiting: impl Iterator<Item = Waiting>,
    ) -> Self {
        let free = scheduler.pool().free_cores();
        if free == 0 {
            return Self::default();
        }
        let mut waiting = Vec::from_iter(waiting);
        let fits = |scheduler: &dyn Scheduler, job: &Waiting| scheduler.pool().fits(job.ask.shape);
        let count = waiting.len();
        waiting.retain(|job| fits(scheduler, job));
        let (mut left, mut started, mut any_fits) = (free, 0, !waiting.is_empty());
        if waiting.iter().any(|job| job.held_from.is_some()) {
            let mut unheld = scheduler.duplicate();
            for job in &waiting {
                job.held_from.inspect(|&priority| unheld.enqueue(job.id, priority, job.ask));
            }
            let starts = unheld.schedule(now);
            waiting.retain(|job| starts.iter().all(|start| start.id != job.id));
            (left, started) = (unheld.pool().free_cores(), starts.len());
            any_fits = waiting.iter().any(|job| fits(&*unheld, job));
        }
        let (held, left) = ((free - left) as f64, left as f64);
        match any_fits {
            true => Self { under_holds: held, before_reservation: left, too_small: 0.0 },
            // Those that took their places in the backlog would have started too.
            false if started > 0 && started == count => {
                Self { under_holds: held + left, ..Self::default() }
            }
            false => Self { under_holds: held, too_small: left, before_reservation: 0.0 },
        }
    }

    pub fn add(&mut self, cores: Self, seconds: f64) {
        self.before_reservation += cores.before_reservation * seconds;
        self.under_holds += cores.under_holds * seconds;
        self.too_small += cores.too_small * seconds;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::Cluster;
    use crate::policy::Policy;
    use crate::replay::scheduler::scheduler_for;
    use crate::replay::{Config, Discipline};
    use killbot_engine::model::request::Shape;
    use killbot_engine::model::resources::Amount;

    /// Of eight cores, of which two run until time 100. Each job has its cores, its limit, and
    /// whether it is held.
    fn idle(jobs: &[(u32, f64, bool)]) -> [f64; 3] {
        let config = Config::new(Cluster { nodes: 8, cores: 1, gpus: 0 }, Policy::None);
        let mut scheduler = scheduler_for(&Config { discipline: Discipline::Easy, ..config });
        let waiting = |(&(count, limit, is_held), id): (&(u32, f64, bool), u64)| {
            let shape = Shape::Slots { count, each: Amount::new(1, 0) };
            let ask = Ask { shape, surplus: Default::default(), limit, is_preemptible: false };
            scheduler.enqueue(JobId(id), if is_held { 0 } else { 16 }, ask);
            Waiting { id: JobId(id), ask, held_from: is_held.then_some(16) }
        };
        let jobs = Vec::from_iter([(2, 100.0, false)].iter().chain(jobs).zip(0..).map(waiting));
        assert_eq!(scheduler.schedule(0.0).len(), 1);
        let idle = Idle::now(&*scheduler, 0.0, jobs.into_iter().skip(1));
        [idle.before_reservation, idle.under_holds, idle.too_small]
    }

    #[test]
    fn a_hold_is_blamed_only_for_what_the_scheduler_would_have_started() {
        let wide = (8, 10.0, false);
        assert_eq!(idle(&[wide]), [0.0, 0.0, 6.0]);
        assert_eq!(idle(&[wide, (1, 500.0, false)]), [6.0, 0.0, 0.0]);
        assert_eq!(idle(&[wide, (1, 500.0, true)]), [6.0, 0.0, 0.0]);
        assert_eq!(idle(&[wide, (4, 50.0, true), (1, 500.0, true)]), [2.0, 4.0, 0.0]);
        assert_eq!(idle(&[wide, (4, 50.0, true), (4, 50.0, true)]), [0.0, 4.0, 2.0]);
        assert_eq!(idle(&[(1, 500.0, true)]), [0.0, 6.0, 0.0]);
    }
}
