// SPDX-License-Identifier: LGPL-3.0-only

//! What `status`, `list` and `why` say of shares.

use crate::model::class::ShareStatus;
use crate::planner::Instance;
use crate::state::{Job, JobTable};
use crate::view::{ShareState, ShareTerms, ShareUse};

pub fn all(jobs: &JobTable) -> Vec<ShareUse> {
    let groups = jobs.ranking().shares().iter().zip(jobs.shares().accounts());
    let mut all = Vec::from_iter(groups.map(|((group, percent), account)| ShareUse {
        group: group.clone(),
        percent: *percent,
        share: account.share(),
        used: account.used(),
        borrowed: account.borrowed(),
        entitled_jobs: 0,
    }));
    let entitled = jobs.shares().entitled().iter().filter_map(|&id| jobs.get(id));
    for group in entitled.filter(|job| job.may_be_entitled()).filter_map(|job| job.group) {
        all[group].entitled_jobs += 1;
    }
    all
}

/// Shares mean nothing to the standby tier, nor to a job whose size is unknown or does not yet count.
pub fn terms_of(Instance { cluster, .. }: &Instance, job: &Job) -> Option<ShareTerms> {
    let (shares, running) = (cluster.jobs.ranking().shares(), cluster.jobs.running(job.facts.id));
    if shares.is_empty() || (job.is_standby() && job.precedence.tier.is_some()) {
        return None;
    }
    let is_weighed = job.may_be_entitled()
        && job.facts.request.is_ok()
        && !cluster.survey().stopped_queues.contains(&job.facts.queue);
    let state = match running.map(|it| it.precedence.share) {
        Some(ShareStatus::Borrowed) => ShareState::Borrowed,
        Some(_) => ShareState::Within,
        None if !is_weighed => return None,
        None if job.precedence.share == ShareStatus::Entitled => ShareState::Entitled,
        None => ShareState::Over,
    };
    Some(ShareTerms { group: job.group.map(|group| shares[group].0.clone()), state })
}
