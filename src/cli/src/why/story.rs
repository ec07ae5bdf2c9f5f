//! What has happened to a job, from the marks that the plugin leaves on it.

use anyhow::{Context, Result};
use killbot_engine::JobId;
use killbot_engine::model::duration;
use killbot_engine::stored::{self, Entry, Mark, Requeue, Versioned};
use serde::Serialize;

use super::who;
use crate::flux::Flux;
use crate::words::{clock, count};

#[derive(Serialize)]
pub struct Story {
    events: Vec<Moment>,
    #[serde(rename = "fate")]
    requeue: Option<Requeue>,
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
        let Some(eventlog) = flux.job_info(job, "eventlog")? else { return Ok(None) };
        let entries: Result<Vec<Entry>, _> = eventlog.lines().map(serde_json::from_str).collect();
        let entries = entries.context("cannot read the job's eventlog")?;
        let fate = flux.job_info(job, stored::NAME)?;
        let fate = fate.map(|text| serde_json::from_str::<Versioned<Requeue>>(&text)).transpose();
        let history = stored::history(&entries, 0.0);
        let moment = |entry: &Entry| Some(Moment { time: entry.timestamp, mark: entry.mark()? });
        Ok(Some(Self {
            events: entries.iter().filter_map(moment).collect(),
            requeue: fate.context("cannot read the job's requeue")?.and_then(Versioned::known),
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
        let Some((time, waiter, early)) = preemption else {
            return Some(format!("ended at {}, and was not preempted.", clock(self.stopped?)));
        };
        if self.events.iter().any(|moment| moment.mark == Mark::Finished) {
            return Some(format!(
                "finished by itself at {}, before it was to make room for {}.",
                clock(time),
                who(flux, waiter),
            ));
        }
        Some(format!(
            "was preempted at {}, after running for {}, to make room for {}.{}",
            clock(time),
            duration::format(time - self.started.unwrap_or(time)),
            who(flux, waiter),
            if early { " It stopped by itself during its grace." } else { "" },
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
                Mark::Warned(warning) => warned = Some((*time, warning.waiter)),
                Mark::Reprieved => reprieves.extend(warned.take().map(|warned| (warned, *time))),
                Mark::Preempted { .. } | Mark::Finished | Mark::Checkpoint => {}
            }
        }
        if let Some(&((warned, waiter), reprieved)) = reprieves.last() {
            let (warned, waiter, reprieved) = (clock(warned), flux.id(waiter), clock(reprieved));
            let earlier = match reprieves.len() - 1 {
                0 => String::new(),
                earlier => format!(" It had {} before that.", count(earlier, "reprieve")),
            };
            lines.push(format!(
                "It was warned at {warned} for {waiter}, and reprieved at {reprieved}.{earlier}"
            ));
        }
        if let (Some((time, _)), Some(_)) = (warned, self.stopped) {
            lines.push(format!("It had been warned at {}.", clock(time)));
        }
        lines.extend(self.requeue.iter().map(|requeue| match requeue {
            Requeue::Begun => "Its requeue was begun, and no new job is on record.".into(),
            Requeue::Done { job } => format!("It was requeued as {}.", flux.id(*job)),
            Requeue::Failed { cause } => format!("It could not be requeued: {cause}"),
        }));
        lines
    }
}
