// SPDX-License-Identifier: LGPL-3.0-only

//! The checkers. Each keeps its own notes, and judges from the world's truth.

mod cap;
mod decisions;
mod delay;
mod figures;
mod handover;
mod holds;
mod ledger;
mod leftovers;
mod needless;
mod order;
mod pressure;
mod requeue;
mod rest;
mod rule;
mod scene;
mod scope;
mod service;
mod shares;
mod standby;
mod starvation;
mod steering;
mod upsets;
mod victims;
mod warnings;

pub use figures::Figures;
pub use rule::Rule;
pub use scene::{Fault, Seen, Stop, Violation};

use super::script::Setup;
use super::trace;
use super::world::World;
use figures::Meter;
use scene::{Checker, Findings, Scene};
use std::collections::BTreeSet;
use upsets::Upsets;

pub struct Checks {
    checkers: Vec<Box<dyn Checker>>,
    upsets: Upsets,
    meter: Meter,
    broken: BTreeSet<Rule>,
    /// The engine has failed to rest since the last change.
    is_restless: bool,
}

impl Checks {
    pub fn new(setup: &Setup) -> Self {
        Self {
            checkers: vec![
                Box::new(victims::Victims),
                Box::new(pressure::Pressure::new(&setup.settings)),
                Box::<scope::InScope>::default(),
                Box::<cap::KillCap>::default(),
                Box::<needless::Needless>::default(),
                Box::<warnings::Warnings>::default(),
                Box::<requeue::Requeue>::default(),
                Box::<handover::Handover>::default(),
                Box::new(order::Order),
                Box::new(holds::Holds),
                Box::new(steering::Steering),
                Box::new(standby::Standby),
                Box::new(starvation::Starvation),
                Box::<rest::Rest>::default(),
                Box::new(leftovers::Leftovers),
                Box::new(service::Service),
                Box::<shares::Shares>::default(),
                Box::new(ledger::Ledger),
            ],
            upsets: Upsets::default(),
            meter: Meter::new(setup),
            broken: BTreeSet::new(),
            is_restless: false,
        }
    }

    pub fn observe(&mut self, world: &World, setup: &Setup, seen: Seen) {
        self.upsets.observe(world, seen);
        self.meter.observe(world, seen);
        self.is_restless &= !seen.is_change();
        let Setup { scheduler, accounting, handover, .. } = setup;
        let scene =
            Scene { world, scheduler, accounting, upsets: &self.upsets, handover: *handover };
        let mut findings = Findings::default();
        self.checkers.iter_mut().for_each(|checker| checker.observe(&scene, seen, &mut findings));
        findings.0.into_iter().for_each(|violation| self.note(world, violation));
    }

    pub fn note_broken(&mut self, world: &World, rule: Rule) {
        self.note(world, Violation { rule, job: None });
    }

    fn note(&mut self, world: &World, violation: Violation) {
        trace::violation(world, violation);
        self.is_restless |= violation.rule == Rule::Rest;
        self.broken.insert(violation.rule);
    }

    pub fn is_restless(&self) -> bool {
        self.is_restless || self.broken.contains(&Rule::SharesRest)
    }

    pub fn finish(self, world: &World) -> (BTreeSet<Rule>, Figures) {
        (self.broken, self.meter.finish(world))
    }
}
