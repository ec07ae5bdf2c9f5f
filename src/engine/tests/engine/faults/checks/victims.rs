// SPDX-License-Identifier: LGPL-3.0-only

//! Who may be a victim.

use super::Rule;
use super::scene::{Checker, Findings, INSTANT, Scene, Seen};
use crate::faults::job::Phase;
use killbot_engine::Action;

/// Nothing excuses these.
///
/// - `Class`: a job is warned or ended only for one of a greater class.
/// - `Promise`: only a running job is ended, and not before its `preemptible-after` has passed
///   since its allocation.
/// - `NoEndInProlog`: no job is ended in its prolog.
/// - `PromiseAfterProlog`: nor before its `preemptible-after` has passed since its prolog.
///
/// An end breaks only the first of the last three that applies.
pub struct Victims;

impl Checker for Victims {
    fn observe(&mut self, Scene { world, .. }: &Scene, seen: Seen, findings: &mut Findings) {
        match seen {
            Seen::Action(&Action::Warn { job, warning, .. }) => {
                let victim = world.job(job);
                findings.require(
                    world.job(warning.waiter).may_displace(victim),
                    Rule::Class,
                    victim,
                );
            }
            Seen::Action(&Action::End { job, waiter }) => {
                let victim = world.job(job);
                findings.require(world.job(waiter).may_displace(victim), Rule::Class, victim);
                let (age, promise) = (world.time + INSTANT - victim.started, victim.facts.class);
                let rule = match age {
                    _ if victim.phase != Phase::Run || age < promise => Rule::Promise,
                    _ if age < victim.prolog => Rule::NoEndInProlog,
                    _ if age < victim.prolog + promise => Rule::PromiseAfterProlog,
                    _ => return,
                };
                findings.require(false, rule, victim);
            }
            _ => {}
        }
    }
}
