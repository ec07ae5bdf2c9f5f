// SPDX-License-Identifier: LGPL-3.0-only

//! What Flux keeps of one job, and the line of requeues that it is in.

use anyhow::{Context, Result};
use killbot_engine::JobId;
use killbot_engine::stored::{self, Entry, Mark, Requeue, Stop, Versioned};

use crate::flux::Flux;

pub struct Life {
    pub job: JobId,
    pub eventlog: Vec<Entry>,
    pub fate: Option<Requeue>,
}

impl Life {
    /// None if there is no such job, or it is someone else's.
    pub fn read(flux: &Flux, job: JobId) -> Result<Option<Self>> {
        let Some(eventlog) = flux.job_info(job, "eventlog")? else { return Ok(None) };
        let eventlog: Result<_, _> = eventlog.lines().map(serde_json::from_str).collect();
        let fate = flux.job_info(job, stored::NAME)?;
        let fate = fate.map(|text| serde_json::from_str::<Versioned<Requeue>>(&text)).transpose();
        Ok(Some(Self {
            job,
            eventlog: eventlog.context("cannot read the job's eventlog")?,
            fate: fate.context("cannot read the job's requeue")?.and_then(Versioned::known),
        }))
    }

    pub fn successor(&self) -> Option<JobId> {
        if let Some(Requeue::Done { job }) = self.fate { Some(job) } else { None }
    }

    /// Whether the plugin has yet to say what comes of its requeue.
    pub fn is_unsettled(&self) -> bool {
        match self.fate {
            None => self.has(&Mark::WillRequeue) && stored::stop(&self.eventlog) == Stop::Preempted,
            Some(Requeue::Owed { .. } | Requeue::Begun) => true,
            Some(Requeue::Done { .. } | Requeue::Failed { .. }) => false,
        }
    }

    pub fn has(&self, mark: &Mark) -> bool {
        stored::has_mark(&self.eventlog, mark)
    }

    /// Every id of the line, in order, as far as Flux has not purged them.
    pub fn line(&self, flux: &Flux) -> Result<Vec<JobId>> {
        let walk = |step: fn(&Self) -> Option<JobId>| {
            let (mut ids, mut next) = (Vec::new(), step(self));
            while let Some(id) = next {
                ids.push(id);
                next = Self::read(flux, id)?.as_ref().and_then(step);
            }
            anyhow::Ok(ids.into_iter())
        };
        let earlier = walk(|life| stored::predecessor(&life.eventlog))?;
        Ok(earlier.rev().chain([self.job]).chain(walk(Self::successor)?).collect())
    }
}
