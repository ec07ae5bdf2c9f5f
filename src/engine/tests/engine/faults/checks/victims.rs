// SPDX-License-Identifier: LGPL-3.0-only

//! Who may be a victim.

use super::Rule;
use super::scene::{Checker, Findings, INSTANT, Scene, Seen};
use crate::faults::job::{Job, Phase};
use killbot_engine::Action;

/// Nothing excuses these.
///
/// - `Class`: a job is warned or ended only for one of a greater class, or by a share (see `shares`).
/// - `Promise`: only a running job is ended, and not before its `preemptible-after` has passed
///   since its allocation.
/// - `NoEndInProlog`: no job is ended in its prolog.
/// - `PromiseAfterProlog`: nor before its `preemptible-after` has passed since its prolog.
/// - `OrderKept`: a job is ended on an order only if it has one, not before the time that was asked,
///   never in a pause or a dry run, and within its promise only by force.
///
/// An end for a plan breaks only the first of the three on promises that applies.
pub struct Victims;

fn is_ranked(preemptor: &Job, victim: &Job) -> bool {
    preemptor.outranks_by_tier_or_class(victim) || preemptor.could_reclaim(victim)
}

impl Checker for Victims {
    fn observe(&mut self, Scene { world, .. }: &Scene, seen: Seen, findings: &mut Findings) {
        match seen {
            Seen::Action(&Action::Warn { job, warning, .. }) => {
                let victim = world.job(job);
                findings.require(is_ranked(world.job(warning.waiter), victim), Rule::Class, victim);
            }
            Seen::Action(&Action::End { job, waiter }) => {
                let victim = world.job(job);
                findings.require(is_ranked(world.job(waiter), victim), Rule::Class, victim);
                let (age, promise) = (world.time + INSTANT - victim.started, victim.facts.class);
                let rule = match age {
                    _ if victim.phase != Phase::Run || age < promise => Rule::Promise,
                    _ if age < victim.prolog => Rule::NoEndInProlog,
                    _ if age < victim.prolog + promise => Rule::PromiseAfterProlog,
                    _ => return,
                };
                findings.require(false, rule, victim);
            }
            Seen::Ordered(&Action::End { job, .. }) => {
                let (job, now) = (world.job(job), world.time + INSTANT);
                let is_due = |(earliest, force): (f64, bool)| {
                    let promise = if force { 0.0 } else { job.facts.class };
                    now >= earliest && now >= job.started + job.prolog + promise
                };
                let may_act = !world.plugin.is_paused && !world.plugin.settings.dry_run;
                findings.require(may_act && job.order.is_some_and(is_due), Rule::OrderKept, job);
            }
            _ => {}
        }
    }
}
