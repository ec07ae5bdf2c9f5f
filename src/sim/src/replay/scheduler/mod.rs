// SPDX-License-Identifier: LGPL-3.0-only

//! Models of first-come and EASY schedulers. Like Flux's, they know nothing of preemption.

mod one_list;
mod separate_lists;

use std::cmp::Reverse;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use killbot_engine::model::job_id::JobId;
use killbot_engine::model::request::Shape;
use killbot_engine::model::resources::NodeAmount;
use killbot_engine::{Depths, Policy, SchedulerDetails};
use serde::Serialize;

use super::Config;
use super::pool::Pool;
use crate::cluster::Surplus;
use one_list::OneList;
use separate_lists::SeparateLists;

pub trait Scheduler {
    /// Priority 0 is a hold.
    fn enqueue(&mut self, id: JobId, priority: u32, ask: Ask);

    fn dequeue(&mut self, id: JobId, priority: u32);

    fn release(&mut self, id: JobId, expiration: f64);

    /// Starts every job that can start now.
    fn schedule(&mut self, now: f64) -> Vec<Start>;

    fn pool(&self) -> &Pool;

    /// A copy, on which to try what would start.
    fn duplicate(&self) -> Box<dyn Scheduler>;

    /// The queue that a job is submitted to.
    fn queue_of(&self, is_preemptible: bool) -> Arc<str>;

    /// What a survey would learn of it.
    fn describe(&self) -> (killbot_engine::Scheduler, SchedulerDetails);
}

pub fn scheduler_for(config: &Config) -> Box<dyn Scheduler> {
    if config.separate_lists {
        Box::new(SeparateLists::new(config.cluster, config.discipline))
    } else {
        Box::new(OneList::new(config.cluster, config.discipline))
    }
}

/// Orders a list: by priority, and then by submission.
type Place = (Reverse<u32>, JobId);

/// Fluxion, with these queues, looking at `depth` jobs of each.
fn describe_fluxion(
    discipline: Discipline,
    queues: &[Arc<str>],
    depth: usize,
) -> (killbot_engine::Scheduler, SchedulerDetails) {
    let (policy, reservations) = match discipline {
        Discipline::Fcfs => (Policy::FirstCome, 0),
        Discipline::Easy => (Policy::Backfill, 1),
    };
    let queue_policies = Some(queues.iter().map(|queue| (queue.to_string(), policy)).collect());
    let depths = queues.iter().map(|queue| (queue.clone(), Depths { queue: depth, reservations }));
    (
        killbot_engine::Scheduler { policy, queue_policies, ..Default::default() },
        SchedulerDetails { depths: depths.collect(), ..Default::default() },
    )
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Discipline {
    /// Nothing starts behind the first job that does not fit.
    Fcfs,
    /// Later jobs start if, by their time limits, they do not delay that job.
    Easy,
}

impl FromStr for Discipline {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "fcfs" => Ok(Self::Fcfs),
            "easy" => Ok(Self::Easy),
            _ => Err("expected fcfs or easy"),
        }
    }
}

impl fmt::Display for Discipline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Fcfs => "first-come",
            Self::Easy => "EASY",
        })
    }
}

#[derive(Clone, Copy)]
pub struct Ask {
    pub shape: Shape,
    pub surplus: Surplus,
    pub limit: f64,
    pub is_preemptible: bool,
}

pub struct Start {
    pub id: JobId,
    pub shares: Vec<NodeAmount>,
}
