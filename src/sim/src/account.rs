// SPDX-License-Identifier: LGPL-3.0-only

//! What became of each core-hour from a history's first submission to its last.
//!
//! The time in use is summed from the runs, and the idle time from the scheduler's free cores as the
//! replay goes. Neither asks the engine, and together they must make up the whole machine.

use anyhow::{Result, ensure};
use serde::Serialize;

use crate::backlog::Backlog;
use crate::replay::{Config, Idle, Run};

const HOUR: f64 = 3600.0;
/// Of the machine's time, for the rounding in millions of sums.
const TOLERANCE: f64 = 1e-6;

/// In core-hours. docs/simulator.md defines each part.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Account {
    pub normal: f64,
    /// By normal jobs. The fields below add up to it.
    pub left_idle: f64,
    pub kept: f64,
    pub lost: f64,
    pub saving_and_restarting: f64,
    pub unfinished: f64,
    pub before_reservation: f64,
    pub under_holds: f64,
    pub too_small: f64,
}

impl Account {
    pub fn of(runs: &[Run], idle: Idle, backlog: &Backlog, config: &Config) -> Result<Self> {
        let mut account = Self {
            before_reservation: idle.before_reservation / HOUR,
            under_holds: idle.under_holds / HOUR,
            too_small: idle.too_small / HOUR,
            ..Self::default()
        };
        for run in runs.iter().filter(|run| run.started < backlog.until) {
            account.add(run, backlog.until, config);
        }
        let whole = config.cluster.total_cores() * (backlog.until - backlog.from) / HOUR;
        account.left_idle = whole - account.normal;
        let counted: f64 = account.parts().iter().map(|part| part.1).sum();
        ensure!(
            (counted - account.left_idle).abs() <= TOLERANCE * whole,
            "the simulator has a fault: it accounts for {counted} of {} idle core-hours",
            account.left_idle
        );
        Ok(account)
    }

    fn add(&mut self, run: &Run, until: f64, config: &Config) {
        let core_hours = |seconds: f64| seconds * f64::from(run.size().cores) / HOUR;
        let stay = run.ended.min(until) - run.started;
        if !run.job.is_preemptible() {
            return self.normal += core_hours(stay);
        }
        let work_in = |seconds: f64| (seconds - config.setup).max(0.0);
        let (kept, lost, unfinished) = match run.preemption {
            _ if run.stopped() > until => {
                let saved = config.checkpoint_every.map_or(0.0, |every| stay - stay % every);
                (work_in(saved), 0.0, work_in(stay) - work_in(saved))
            }
            Some(it) => (it.saved_until - run.started, work_in(run.lost_seconds()), 0.0),
            None => (work_in(run.job.runtime), 0.0, 0.0),
        };
        self.kept += core_hours(kept);
        self.lost += core_hours(lost);
        self.unfinished += core_hours(unfinished);
        self.saving_and_restarting += core_hours((stay - kept - lost - unfinished).max(0.0));
    }

    /// The parts of what normal jobs left idle, each with its name for people.
    pub fn parts(&self) -> [(&'static str, f64); 7] {
        [
            ("Work that was kept", self.kept),
            ("Work lost to kills", self.lost),
            ("Saving and restarting", self.saving_and_restarting),
            ("Still unsaved at the end", self.unfinished),
            ("Idle before a reservation", self.before_reservation),
            ("Idle while the plugin held jobs", self.under_holds),
            ("Too small for any waiting job", self.too_small),
        ]
    }

    /// Of what normal jobs left idle; 0 if they left nothing.
    pub fn share(&self, core_hours: f64) -> f64 {
        let is_any = self.left_idle > TOLERANCE * self.normal;
        if is_any { core_hours / self.left_idle } else { 0.0 }
    }

    pub fn harvest(&self) -> f64 {
        self.share(self.kept)
    }

    /// All that the machine got done.
    pub fn work(&self) -> f64 {
        self.normal + self.kept
    }
}
