//! What has happened to a job, from the marks that the plugin leaves on it.

use anyhow::Result;
use killbot_engine::JobId;
use killbot_engine::model::duration;
use killbot_engine::record::HIDDEN;
use killbot_engine::stored::{self, Entry, Mark, Requeue, Stop};
use serde::Serialize;

use super::verdict::{purpose, reason};
use super::who;
use crate::flux::Flux;
use crate::life::Life;
use crate::words::{clock, count};

#[derive(Serialize)]
pub struct Story {
    events: Vec<Moment>,
    #[serde(rename = "fate")]
    requeue: Option<Requeue>,
    /// Every id that the job has had, in order.
    chain: Vec<JobId>,
    #[serde(skip)]
    job: JobId,
    #[serde(skip)]
    stop: Stop,
    #[serde(skip)]
    is_unsettled: bool,
    #[serde(skip)]
    started: Option<f64>,
    #[serde(skip)]
    stopped: Option<f64>,
}

#[derive(Serialize)]
struct Moment {
    time: f64,
    #[serde(flatten)]
    mark: Mark,
}

impl Story {
    /// None if there is no such job, or it is someone else's.
    pub fn read(flux: &Flux, job: JobId) -> Result<Option<Self>> {
        let Some(life) = Life::read(flux, job)? else { return Ok(None) };
        let history = stored::history(&life.eventlog, 0.0);
        let moment = |entry: &Entry| Some(Moment { time: entry.timestamp, mark: entry.mark()? });
        Ok(Some(Self {
            events: life.eventlog.iter().filter_map(moment).collect(),
            chain: life.line(flux)?,
            job,
            stop: stored::stop(&life.eventlog),
            is_unsettled: life.is_unsettled(),
            requeue: life.fate,
            started: history.running_since,
            stopped: history.leaving_since,
        }))
    }

    /// What follows the job's id in a sentence, if the job is over.
    pub fn ending(&self, flux: &Flux) -> Option<String> {
        let preemption = self.events.iter().find_map(|moment| match moment.mark {
            Mark::Preempted { waiter, early } => Some((moment.time, waiter, early)),
            _ => None,
        });
        // It may have stopped while the plugin was not there to mark it.
        let warned_for = self.events.iter().rev().find_map(|moment| match moment.mark {
            Mark::Warned(warning) => Some(warning.waiter),
            Mark::Cut => Some(self.job),
            _ => None,
        });
        let unmarked = warned_for
            .filter(|_| self.stop == Stop::Preempted)
            .zip(self.stopped)
            .map(|(waiter, time)| (time, waiter, true));
        let Some((time, waiter, early)) = preemption.or(unmarked) else {
            return Some(format!("ended at {}, and was not preempted.", clock(self.stopped?)));
        };
        let order = self.events.iter().rev().find_map(|moment| match &moment.mark {
            Mark::Ordered(order) if waiter == self.job => Some(order),
            _ => None,
        });
        let borrowed = self.events.iter().rev().find_map(|moment| match &moment.mark {
            Mark::Borrowed { waiter: other, group } if *other == waiter => Some(match group {
                Some(group) => {
                    format!(" It ran on borrowed resources, beyond the share of {group}.")
                }
                None => " It ran on borrowed resources, for it had no share.".into(),
            }),
            _ => None,
        });
        let purpose = match order {
            Some(order) => format!("on the order of {}", flux.user(order.by)),
            None if waiter == self.job => {
                "before its time limit, which was cut to fit a gap".into()
            }
            None => purpose(&who(flux, waiter)),
        };
        if self.events.iter().any(|moment| moment.mark == Mark::Finished) {
            return Some(format!(
                "finished by itself at {}, before it was {}{purpose}.",
                clock(time),
                if waiter == self.job { "to end " } else { "" },
            ));
        }
        Some(format!(
            "was preempted at {}, after running for {}, {purpose}.{}{}",
            clock(time),
            duration::format(time - self.started.unwrap_or(time)),
            if early { " It stopped by itself during its grace." } else { "" },
            order.map(reason).or(borrowed).unwrap_or_default(),
        ))
    }

    /// A sentence each for where the job came from, its last reprieve and warning, and its requeue.
    pub fn sequels(&self, flux: &Flux) -> Vec<String> {
        let (mut lines, mut warned, mut reprieves) = (Vec::new(), None, Vec::new());
        for Moment { time, mark } in &self.events {
            match mark {
                Mark::RequeueOf { job, count } => lines.push(format!(
                    "It replaces {}, which was preempted, and is requeue number {count}.",
                    flux.id(*job)
                )),
                Mark::Dropped { key, cause } => lines.push(format!(
                    "It came back without its update of {}: {cause}",
                    key.trim_start_matches("attributes.system.")
                )),
                Mark::Warned(warning) => warned = Some((*time, warning.waiter)),
                Mark::Reprieved => reprieves.extend(warned.take().map(|warned| (warned, *time))),
                _ => {}
            }
        }
        if let Some(&((warned, waiter), reprieved)) = reprieves.last() {
            let waiter = match waiter {
                _ if waiter == self.job
                    && self.events.iter().any(|it| matches!(it.mark, Mark::Ordered(_))) =>
                {
                    "an operator".into()
                }
                _ if waiter == self.job => "its time limit".into(),
                HIDDEN => who(flux, waiter),
                _ => flux.id(waiter),
            };
            let (warned, reprieved) = (clock(warned), clock(reprieved));
            let earlier = match reprieves.len() - 1 {
                0 => String::new(),
                earlier => format!(" That had happened {} before.", count(earlier, "time")),
            };
            lines.push(format!(
                "It was warned at {warned} for {waiter}, and that was taken back at {reprieved}.{earlier}"
            ));
        }
        if let (Some((time, _)), Some(_)) = (warned, self.stopped) {
            lines.push(format!("It had been warned at {}.", clock(time)));
        }
        lines.extend(self.requeue.iter().map(|requeue| match requeue {
            Requeue::Owed { cause } => {
                format!("It waits to be requeued, which is tried again: {cause}")
            }
            Requeue::Begun => "Its requeue was begun, and no new job is on record.".into(),
            Requeue::Done { job } => format!("It was requeued as {}.", flux.id(*job)),
            Requeue::Failed { cause } => format!("It could not be requeued: {cause}"),
        }));
        lines.extend(
            (self.requeue.is_none() && self.is_unsettled)
                .then(|| "It waits to be requeued.".into()),
        );
        if self.chain.len() > 2 {
            let ids = Vec::from_iter(self.chain.iter().map(|&id| flux.id(id)));
            lines.push(format!("Its ids, from first to latest: {}.", ids.join(", ")));
        }
        lines
    }
}
