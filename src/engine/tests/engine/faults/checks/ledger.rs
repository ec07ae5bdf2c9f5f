// SPDX-License-Identifier: LGPL-3.0-only

//! The engine's idea of what is free is true.

use super::Rule;
use super::scene::{Checker, Findings, Scene, Seen, Violation};

/// `Ledger`: at rest, with no plan under way, each node has free what the engine takes it to have.
pub struct Ledger;

impl Checker for Ledger {
    fn observe(&mut self, scene: &Scene, seen: Seen, findings: &mut Findings) {
        let Seen::Ledger(believed) = seen else { return };
        let nodes = scene.world.nodes(|_| true);
        if believed.iter().any(|share| share.amount != nodes[share.rank as usize].free) {
            findings.0.push(Violation { rule: Rule::Ledger, job: None });
        }
    }
}
