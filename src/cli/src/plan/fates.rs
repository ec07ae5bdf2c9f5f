//! What the plan means for each preemptible job.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use killbot_engine::model::idset::IdSet;
use killbot_engine::model::{duration, resources};
use killbot_engine::record::Victim;
use killbot_engine::view::JobSnapshot;
use killbot_engine::{JobId, State};
use killbot_sim::text::amount;
use serde::Serialize;

use super::{MADE_UP, Plan};
use crate::output::{Tone, cells};
use crate::words::{count, from_now};

#[derive(Serialize)]
pub struct Fate {
    /// With what it would lose if it were ended.
    #[serde(flatten)]
    job: Victim,
    name: String,
    nodelist: String,
    killed: bool,
    why: String,
}

impl Plan<'_> {
    pub(super) fn fates(&self) -> Result<Vec<Fate>> {
        let now = self.snapshot.cluster.time;
        let mut names = self.flux.names_of_running_jobs()?;
        let mut killers: HashMap<JobId, JobId> = HashMap::new();
        for (waiter, victims) in &self.preview.decisions {
            killers.extend(victims.iter().map(|victim| (victim.party.job, waiter.job)));
        }
        let waits = |job: &&JobSnapshot| {
            let held = matches!(job.state, State::Sched { priority: 0, .. });
            !held && self.preview.verdicts.contains_key(&job.facts.id)
        };
        let (mut ranks, rank_of) = (Vec::new(), |id| self.preview.precedences[&id]);
        for rank in self.snapshot.jobs.iter().filter(waits).map(|job| rank_of(job.facts.id)) {
            ranks.extend((!ranks.contains(&rank)).then_some(rank));
        }
        let preemptible = self.snapshot.running().filter(|(job, _)| job.facts.class.is_finite());
        let fates = preemptible.map(|(JobSnapshot { facts, history, .. }, shares)| {
            let started = history.running_since.unwrap_or(now);
            let killer = killers.get(&facts.id);
            let is_reclaimed = |waiter| rank_of(waiter).reclaims(rank_of(facts.id));
            let why = match killer {
                Some(&waiter) if is_reclaimed(waiter) => "gives back what it has borrowed".into(),
                Some(&MADE_UP) => "makes room for the request".into(),
                Some(&waiter) => format!("makes room for {}", self.flux.id(waiter)),
                _ if ranks.is_empty() => "no job waits".into(),
                _ if !ranks.iter().any(|it| it.may_displace(rank_of(facts.id))) => {
                    "no waiting job may displace it".into()
                }
                _ if history.protected_until.is_some() => "an operator has protected it".into(),
                _ if started + facts.class > now => {
                    format!("preemptible {}", from_now(started + facts.class, now))
                }
                _ => "no plan needs it".into(),
            };
            let held = resources::total(shares);
            let ranks: IdSet = shares.iter().map(|share| share.rank).collect();
            Fate {
                job: Victim {
                    kept_seconds: 0.0,
                    party: facts.into(),
                    nodes: ranks.len(),
                    cores: held.cores,
                    gpus: held.gpus,
                    lost_seconds: now - history.checkpoint.unwrap_or(started),
                },
                name: names.remove(&facts.id).unwrap_or_default(),
                nodelist: self.snapshot.hosts(&ranks),
                killed: killer.is_some(),
                why,
            }
        });
        Ok(fates.collect())
    }

    pub(super) fn tables_by_bank(&self, fates: &[Fate], with_reasons: bool) -> Vec<String> {
        let mut banks: BTreeMap<&str, Vec<&Fate>> = BTreeMap::new();
        for fate in fates {
            banks.entry(&fate.job.party.bank).or_default().push(fate);
        }
        let why = if with_reasons { " WHY" } else { "" };
        let headings =
            format!("JOBID FATE USER QUEUE >CORES >GPUS >UNSAVED >CORE-H NODELIST{why} NAME");
        let table = |(bank, mut fates): (&str, Vec<&Fate>)| {
            fates.sort_by_key(|fate| !fate.killed);
            let title = format!(
                "{}: {} of {} killed",
                if bank.is_empty() { "No bank".into() } else { format!("Bank {bank}") },
                fates.iter().filter(|fate| fate.killed).count(),
                count(fates.len(), "preemptible job"),
            );
            let rows = fates.iter().map(|fate| self.row(fate, with_reasons));
            self.format.line(Tone::Heading, &title) + &self.format.table(&headings, rows)
        };
        banks.into_iter().map(table).collect()
    }

    fn row(&self, fate: &Fate, with_reason: bool) -> (Tone, Vec<String>) {
        let (tone, word) = if fate.killed { (Tone::Bad, "killed") } else { (Tone::Good, "spared") };
        let (job, party) = (&fate.job, &fate.job.party);
        let mut cells = cells![self.flux.id(party.job), word, self.flux.user(party.user)];
        cells.extend(cells![party.queue, job.cores, job.gpus, duration::format(job.lost_seconds)]);
        cells.extend(cells![amount(job.lost_core_hours()), fate.nodelist]);
        cells.extend(with_reason.then(|| fate.why.clone()));
        cells.push(fate.name.clone());
        (tone, cells)
    }
}
