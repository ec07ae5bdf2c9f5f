// SPDX-License-Identifier: LGPL-3.0-only

//! Who may displace whom: rank and `scope`.

use crate::job::JobFacts;
use crate::model::bank::Kin;
use crate::model::class::Precedence;
use crate::settings::Scope;
use crate::state::{JobTable, Running};
use fixedbitset::FixedBitSet;
use std::num::NonZeroU64;

/// The running jobs that one pending job may displace, once their promises are over.
#[derive(Clone, Debug)]
pub struct Reach {
    precedence: Precedence,
    /// The nodes that it may clear, or None for all.
    scope: Option<FixedBitSet>,
}

impl Reach {
    /// Unless the scope is `any`, this sweeps over the running jobs.
    pub fn new(
        preemptor: &JobFacts,
        precedence: Precedence,
        scope: Scope,
        jobs: &JobTable,
    ) -> Self {
        let group: fn(Kin) -> Option<NonZeroU64> = match scope {
            Scope::Any => return Self::by_precedence(precedence),
            Scope::Facility => |kin| kin.facility,
            Scope::Bank => |kin| kin.bank,
        };
        let own = group(Kin::of(&preemptor.bank));
        let kin = jobs.all_running().filter(|(_, job)| own.is_some() && group(job.kin) == own);
        let scope = Some(kin.flat_map(|(_, job)| job.ranks()).collect());
        Self { precedence, scope }
    }

    pub fn by_precedence(precedence: Precedence) -> Self {
        Self { precedence, scope: None }
    }

    pub fn is_scoped(&self) -> bool {
        self.scope.is_some()
    }

    /// A victim must lie wholly within the scope, for all its nodes are cleared.
    #[inline]
    pub fn includes(&self, job: &Running) -> bool {
        self.precedence.may_displace(job.precedence)
            && self.scope.as_ref().is_none_or(|nodes| job.ranks().all(|rank| nodes.contains(rank)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::fixtures::*;

    #[test]
    fn a_job_reaches_smaller_classes_on_nodes_where_its_kin_run() {
        let banked = |bank: &str, facts| JobFacts { bank: bank.into(), ..facts };
        let mut cluster = cluster(3);
        run(&mut cluster, banked("a:x", standby(1, 1)), 0..1);
        run(&mut cluster, banked("b:x", standby(2, 1)), 1..2);
        run(&mut cluster, banked("a:y", normal(3, 1)), 2..3);
        let reached = |scope| {
            let job = banked("a:y", normal(9, 1));
            let reach =
                Reach::new(&job, cluster.jobs.ranking().precedence_of(&job), scope, &cluster.jobs);
            let jobs = cluster.jobs.all_running().filter(|(_, job)| reach.includes(job));
            Vec::from_iter(jobs.map(|(id, _)| id.0))
        };
        assert_eq!(
            [Scope::Any, Scope::Facility, Scope::Bank].map(reached),
            [&[1, 2][..], &[1], &[]]
        );
    }
}
