// SPDX-License-Identifier: LGPL-3.0-only

//! A kill is seen through.

use super::Rule;
use super::scene::{Checker, Fault, Findings, Scene, Seen, Stop};
use crate::faults::cluster::{Ranks, ranks_of};
use crate::faults::job::{Job, Phase};
use crate::placing;
use killbot_engine::JobId;
use killbot_engine::model::resources::NodeAmount;

struct Debt {
    preemptor: JobId,
    freed: Ranks,
    due: f64,
}

/// Each kill under `minkill` opens a debt.
///
/// - `NotInVain`: within the handover time the preemptor starts.
/// - `NotTakenBack`: until then no job that the preemptor may displace starts on one of those
///   nodes, unless it is expedited, or it takes nothing that the preemptor needs to fit once
///   cleanups end.
///
/// Two things excuse a debt:
///
/// - A fault touches it (see `touches`), and lasts past the survey on which the kill rested.
/// - An expedited job, which no plugin can hold, comes into its list or asks for its nodes after the
///   kill, or starts on its nodes.
#[derive(Default)]
pub struct Handover {
    debts: Vec<Debt>,
}

/// A fault of nodes touches a job that could use them, or that waits behind one that could. A fault
/// of a job touches only that job. The other faults leave the engine blind or bound.
fn touches(scene: &Scene, fault: Fault, preemptor: &Job) -> bool {
    match fault {
        Fault::Job(id) => id == preemptor.id(),
        Fault::Drain(ranks) | Fault::Stuck(ranks) => {
            let ahead = scene.world.in_line().filter(|job| {
                !job.is_standby()
                    && job.outranks(preemptor)
                    && scene.scheduler.share_a_list(job, preemptor)
            });
            ahead.chain([preemptor]).any(|job| job.demand.allowed & ranks != 0)
                // A stuck job counts against its bank's limits, wherever it is.
                || (preemptor.phase == Phase::Depend && matches!(fault, Fault::Stuck(_)))
        }
        _ => true,
    }
}

fn spoils(scene: &Scene, shares: &[NodeAmount], preemptor: &Job) -> bool {
    let mut nodes = scene.world.nodes(|job| job.phase == Phase::Run);
    let fitted = scene.world.fits(preemptor, &nodes);
    placing::occupy(&mut nodes, shares);
    fitted && !scene.world.fits(preemptor, &nodes)
}

impl Checker for Handover {
    fn observe(&mut self, scene: &Scene, seen: Seen, findings: &mut Findings) {
        let world = scene.world;
        match seen {
            Seen::Stop { job, how: Stop::Kill { by } } if world.plugin.is_in_charge() => {
                // The engine is told of what befalls a job, and needs no survey for it.
                let mut unseen =
                    scene.upsets.since_survey().filter(|f| !matches!(f, Fault::Job(_)));
                if !unseen.any(|fault| touches(scene, fault, world.job(by))) {
                    let freed = ranks_of(&world.job(job).shares);
                    self.debts.push(Debt {
                        preemptor: by,
                        freed,
                        due: world.time + scene.handover,
                    });
                }
            }
            Seen::Fault(fault) => {
                self.debts.retain(|debt| !touches(scene, fault, world.job(debt.preemptor)));
            }
            Seen::Arrival(id) if world.job(id).expedited => {
                let is_rival = |job: &Job| {
                    job.id() != id
                        && (scene.scheduler.share_a_list(job, world.job(id))
                            || job.demand.allowed & world.job(id).demand.allowed != 0)
                };
                self.debts.retain(|debt| !is_rival(world.job(debt.preemptor)));
            }
            Seen::Start { job, shares } => self.debts.retain(|debt| {
                let (job, preemptor, taken) =
                    (world.job(job), world.job(debt.preemptor), ranks_of(shares));
                if job.id() == debt.preemptor
                    || (job.expedited && taken & preemptor.demand.allowed != 0)
                {
                    return false;
                }
                if taken & debt.freed != 0 && preemptor.may_displace(job) && !job.expedited {
                    findings.require(!spoils(scene, shares, preemptor), Rule::NotTakenBack, job);
                }
                true
            }),
            Seen::Time => self.debts.retain(|debt| {
                let is_open = world.time <= debt.due;
                findings.require(is_open, Rule::NotInVain, world.job(debt.preemptor));
                is_open
            }),
            _ => {}
        }
    }
}
