// SPDX-License-Identifier: LGPL-3.0-only

//! `killbot.min-time`: the longest time limit with which a job could start now and delay nobody.

use crate::claims::{self, Claim, Contender, Decision, decide};
use crate::model::job_id::JobId;
use crate::model::time::{Duration, Instant};
use crate::reason::{Hold, HoldCause};

/// A job whose limit is cut has this long to start, and still be gone in time.
const TIME_TO_START: Duration = Duration::from_seconds(5.0);

pub struct Gap {
    pub limit: Duration,
    /// Of the claim that ends it.
    pub owner: JobId,
}

/// Whether a job that has room could start now, by the `sized` claims and those of all `waiting` jobs.
/// If it is only there for too long, the error says for whom it must be gone, and when.
pub fn judge(
    job: &Contender,
    [sized, waiting]: [&[Claim]; 2],
    view: &claims::View,
) -> Result<Decision, Option<(JobId, Instant)>> {
    let reserves = |claim: &&Claim| claims::is_reserved_out(job, std::slice::from_ref(claim), view);
    if let Some(claim) = sized.iter().find(reserves) {
        return Err(Some((claim.owner.id(), claim.reserved_from)));
    }
    match decide(job, sized.iter().chain(waiting), view) {
        Decision::Hold(hold) | Decision::Avoid(_, hold) => Err(match hold {
            Hold { job: Some(owner), cause: HoldCause::WouldDelay { from: Some(from) } } => {
                Some((owner, Instant::from_seconds(from)))
            }
            _ => None,
        }),
        release => Ok(release),
    }
}

/// None if the job needs no cut, or if none that leaves it `least` would do.
pub fn find(
    job: &Contender,
    least: Duration,
    claims: [&[Claim]; 2],
    view: &claims::View,
) -> Option<Gap> {
    let (mut job, mut gap) = (job.clone(), None);
    while let Err(obstacle) = judge(&job, claims, view) {
        let (owner, from) = obstacle?;
        // Fluxion counts in whole seconds.
        let limit = Duration::from_seconds(from.since(view.now + TIME_TO_START).seconds().floor());
        if limit < least || limit >= job.time_limit {
            return None;
        }
        (job.time_limit, gap) = (limit, Some(Gap { limit, owner }));
    }
    gap
}
