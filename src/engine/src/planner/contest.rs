// SPDX-License-Identifier: LGPL-3.0-only

//! Which claims could matter to the jobs that might start now.
//!
//! Working out a claim takes two sweeps over the cluster. It can hold only a job that would still be
//! there when its owner starts, and a count of cores most often shows that none would.

use super::View;
use crate::claims::{self, Claim, Contender, Decision, Idle, decide};
use crate::model::class::Precedence;
use crate::model::request::Shape;
use crate::model::time::{Duration, Instant};
use crate::policy::timing;
use crate::state::{Job, Ledger};
use fixedbitset::FixedBitSet;

/// With more normal jobs waiting, or more standby jobs, every claim is taken to matter.
const MOST_LOOKED_AT: usize = 1000;
/// And with more normal jobs that the idle cores would do for.
const MOST_JUDGED: usize = 64;
/// Covers the rounding in [`Claim::open_until`].
const MARGIN: Duration = Duration::from_seconds(1.0);

pub enum Contest {
    /// No core is idle that a normal job wants.
    NoRoom,
    /// No job could start now.
    Nobody,
    Until(Horizon),
    Unknown,
}

pub struct Horizon {
    /// By then every job that could start now is gone or, if it is standby, may be displaced.
    end: Instant,
    /// Of those standby jobs.
    standby: Vec<Precedence>,
    /// The most cores that could be free by then.
    cores: u64,
    /// When the first reservation begins, and the most of those cores that it leaves.
    beside_reservation: Option<(Instant, u64)>,
}

impl Contest {
    /// `reserved` is the first claim that the scheduler backfills around, and `waiting` stand for all
    /// normal jobs.
    pub fn new(view: View, reserved: Option<&Claim>, waiting: &[Claim]) -> Self {
        let (cluster, settings) = (&view.instance.cluster, &view.instance.settings);
        let (jobs, idle) = (&cluster.jobs, Idle::new(cluster));
        let free = |&rank: &usize| (cluster.nodes.capacity(rank) - idle.running.on(rank)).cores;
        let idle_cores: u64 = idle.ranks.iter().map(free).map(u64::from).sum();
        let is_wanted = |&rank: &usize| waiting.iter().any(|it| it.owner.nodes.contains(rank));
        if !idle.ranks.iter().any(is_wanted) {
            return Self::NoRoom;
        }
        let pending = jobs.pending();
        if pending.normal().len() > MOST_LOOKED_AT
            || pending.backlog().nth(MOST_LOOKED_AT).is_some()
        {
            return Self::Unknown;
        }
        let may_fit = |job: &&Job| {
            least_cores(job.facts.request.as_ref().map_or(Shape::ONE_CORE, |it| it.shape))
                <= idle_cores
        };
        let (mut stay, mut standby) = (None, Vec::new());
        for job in pending.backlog().map(|it| &jobs[it.job]).filter(may_fit) {
            stay = stay.max(Some(timing::imminent(settings).max(job.facts.promise().length())));
            if !standby.contains(&job.precedence) {
                standby.push(job.precedence);
            }
        }
        let judge = view.instance.claims_view(view.now, Some(&idle));
        let normal = pending.normal().iter().map(|it| &jobs[it.job]).filter(may_fit);
        for (job, count) in normal.zip(1..) {
            if count > MOST_JUDGED {
                return Self::Unknown;
            }
            // It is judged as if it could use any node.
            let limit = Some(job.facts.time_limit());
            if limit > stay && may_start(&view.contender(job, None), reserved, &judge) {
                stay = limit;
            }
        }
        match stay.map(|stay| view.now + stay + MARGIN) {
            None => Self::Nobody,
            Some(Instant::NEVER) => Self::Unknown,
            Some(end) => Self::Until(Horizon::new(view, end, standby, reserved)),
        }
    }

    /// Whether a blocked job that starts no sooner than `earliest` could need room that another is
    /// about to take. `preempts` says that the settings let it end every job that it may displace.
    pub fn concerns(&self, job: &Contender, earliest: Instant, preempts: bool) -> bool {
        let (Self::Until(horizon), Some(request)) = (self, &job.request) else {
            return !matches!(self, Self::NoRoom | Self::Nobody);
        };
        let cores = match horizon.beside_reservation {
            Some((from, cores)) if from < earliest + job.time_limit => cores,
            _ => horizon.cores,
        };
        horizon.standby.iter().any(|&it| !(preempts && job.precedence.may_displace(it)))
            || (earliest <= horizon.end && least_cores(request.shape) <= cores)
    }
}

impl Horizon {
    fn new(view: View, end: Instant, standby: Vec<Precedence>, reserved: Option<&Claim>) -> Self {
        let (cluster, mut kept) = (&view.instance.cluster, Ledger::default());
        for (_, job) in cluster.jobs.all_running() {
            if job.expires.min(job.promise_ends()) > end {
                kept.add(&job.shares);
            }
        }
        let cores_beside = |kept: &Ledger| {
            let free = |rank| u64::from((cluster.nodes.capacity(rank) - kept.on(rank)).cores);
            cluster.nodes.usable().map(free).sum()
        };
        let cores = cores_beside(&kept);
        // One that begins sooner could be over by then.
        let beside_reservation = reserved.filter(|claim| claim.from > end).and_then(|claim| {
            kept.add(&claim.room.as_ref()?.needed);
            Some((claim.from, cores_beside(&kept)))
        });
        Self { end, standby, cores, beside_reservation }
    }
}

fn least_cores(shape: Shape) -> u64 {
    u64::from(shape.count()) * u64::from(shape.each().cores)
}

fn may_start(job: &Contender, reserved: Option<&Claim>, view: &claims::View) -> bool {
    let keeps_it_out = |claim: &Claim| {
        claims::is_reserved_out(job, std::slice::from_ref(claim), view)
            || matches!(decide(job, [claim], view), Decision::Hold(_))
    };
    view.place(job, &FixedBitSet::new()).is_some() && !reserved.is_some_and(keeps_it_out)
}
