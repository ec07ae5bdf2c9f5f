// SPDX-License-Identifier: LGPL-3.0-only

//! What was read from a history, in the terms of a site's own usage reports.

use std::fmt;

use chrono::DateTime;
use serde::Serialize;

use crate::text::{amount, grouped};
use crate::trace::{Trace, TraceJob};

const HOUR: f64 = 3600.0;

/// Of all the history's jobs, whether or not they fit the simulated cluster.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Totals {
    pub jobs: usize,
    /// None if the history's times are not dates.
    pub first_submission: Option<String>,
    pub last_submission: Option<String>,
    pub period_seconds: f64,
    pub core_hours: f64,
    pub gpu_hours: f64,
    /// Of the jobs that give only their nodes. `core_hours` includes these.
    pub whole_node_hours: f64,
}

impl Totals {
    pub fn of(trace: &Trace, cores_per_node: u32) -> Self {
        let hours = |size: fn(&TraceJob) -> Option<u32>| {
            let used = |job| f64::from(size(job).unwrap_or(0)) * job.runtime;
            trace.jobs.iter().map(used).fold(0.0, |sum, used| sum + used) / HOUR
        };
        let date = |seconds: f64| {
            let time = DateTime::from_timestamp((trace.began? + seconds) as i64, 0)?;
            Some(time.format("%Y-%m-%dT%H:%M:%S").to_string())
        };
        let period_seconds = trace.jobs.last().map_or(0.0, |job| job.submit);
        let whole_node_hours = hours(|job| job.nodes.filter(|_| job.cores.is_none()));
        Self {
            jobs: trace.jobs.len(),
            first_submission: date(0.0),
            last_submission: date(period_seconds),
            period_seconds,
            core_hours: hours(|job| job.cores) + whole_node_hours * f64::from(cores_per_node),
            gpu_hours: hours(|job| Some(job.gpus)),
            whole_node_hours,
        }
    }
}

impl fmt::Display for Totals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plural = if self.jobs == 1 { "" } else { "s" };
        write!(f, "{} job{plural} submitted ", grouped(self.jobs as f64))?;
        match self.first_submission.as_ref().zip(self.last_submission.as_ref()) {
            Some((first, last)) => write!(f, "from {first} to {last}")?,
            None => write!(f, "over {} days", amount(self.period_seconds / (24.0 * HOUR)))?,
        }
        write!(f, ": {} core-hours", amount(self.core_hours))?;
        if self.whole_node_hours > 0.0 {
            write!(f, " (with {} hours of whole nodes)", amount(self.whole_node_hours))?;
        }
        write!(f, " and {} GPU-hours", amount(self.gpu_hours))
    }
}
