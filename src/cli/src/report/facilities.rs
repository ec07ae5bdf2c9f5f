//! How the banks of each facility share nodes now.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use killbot_engine::model::bank;
use killbot_engine::model::idset::IdSet;
use killbot_engine::preview::Preview;
use killbot_engine::view::JobSnapshot;
use killbot_engine::{JobId, State};
use serde::Serialize;

use crate::output::{Format, Tone, cells, or_dash};
use crate::snapshot::{Snapshot, is_pending};

#[derive(Serialize)]
pub struct Analysis {
    facilities: Vec<Facility>,
    banks: Vec<Bank>,
}

/// One facility in one queue.
#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct Facility {
    queue: String,
    facility: String,
    banks: BTreeSet<String>,
    #[serde(flatten)]
    jobs: Jobs,
    nodes: usize,
    one_bank_nodes: usize,
    several_bank_nodes: usize,
    /// The nodes that hold several of its banks.
    shared: Vec<Shared>,
    fragmentation: f64,
    level: &'static str,
}

/// Nodes that hold the same banks.
#[derive(Serialize)]
struct Shared {
    banks: Vec<String>,
    ranks: IdSet,
    nodelist: String,
}

/// One bank across all queues.
#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct Bank {
    bank: String,
    #[serde(flatten)]
    jobs: Jobs,
    nodes: usize,
    /// Those on which any other bank runs too.
    shared_nodes: usize,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "kebab-case")]
struct Jobs {
    pending: usize,
    running: usize,
    /// Running, and preemptible now or later.
    preemptible: usize,
    to_kill: usize,
}

impl Jobs {
    fn count(jobs: &[&JobSnapshot], victims: &HashSet<JobId>) -> Self {
        let running = || jobs.iter().filter(|job| !is_pending(job));
        Self {
            pending: jobs.len() - running().count(),
            running: running().count(),
            preemptible: running().filter(|job| job.facts.class.is_finite()).count(),
            to_kill: running().filter(|job| victims.contains(&job.facts.id)).count(),
        }
    }

    fn cells(&self) -> Vec<String> {
        cells![self.pending, self.running, self.preemptible, self.to_kill]
    }
}

fn group_by<'a, K: Ord>(
    jobs: &[&'a JobSnapshot],
    key: impl Fn(&'a JobSnapshot) -> K,
) -> BTreeMap<K, Vec<&'a JobSnapshot>> {
    let mut groups: BTreeMap<K, Vec<_>> = BTreeMap::new();
    jobs.iter().for_each(|job| groups.entry(key(job)).or_default().push(*job));
    groups
}

/// The banks that these jobs run on each rank.
fn banks_by_rank<'a>(jobs: &[&'a JobSnapshot]) -> BTreeMap<u32, BTreeSet<&'a str>> {
    let mut nodes: BTreeMap<u32, BTreeSet<&str>> = BTreeMap::new();
    for job in jobs {
        if let State::Run(allocation) = &job.state {
            for share in &allocation.shares {
                nodes.entry(share.rank).or_default().insert(&job.facts.bank);
            }
        }
    }
    nodes
}

fn level(fragmentation: f64) -> (&'static str, Tone) {
    match fragmentation {
        ..0.1 => ("low", Tone::Plain),
        ..=0.3 => ("moderate", Tone::Warning),
        _ => ("high", Tone::Bad),
    }
}

impl Facility {
    fn new(jobs: &[&JobSnapshot], victims: &HashSet<JobId>, snapshot: &Snapshot) -> Self {
        let nodes = banks_by_rank(jobs);
        let mut mixes: BTreeMap<&BTreeSet<&str>, Vec<u32>> = BTreeMap::new();
        for (&rank, banks) in nodes.iter().filter(|(_, banks)| banks.len() > 1) {
            mixes.entry(banks).or_default().push(rank);
        }
        let several: usize = mixes.values().map(Vec::len).sum();
        let shared = mixes.into_iter().map(|(banks, ranks)| {
            let ranks = ranks.into_iter().collect();
            let banks = banks.iter().map(ToString::to_string).collect();
            Shared { banks, nodelist: snapshot.hosts(&ranks), ranks }
        });
        let fragmentation = several as f64 / nodes.len().max(1) as f64;
        Self {
            queue: jobs[0].facts.queue.to_string(),
            facility: bank::facility(&jobs[0].facts.bank).into(),
            banks: jobs.iter().map(|job| job.facts.bank.to_string()).collect(),
            jobs: Jobs::count(jobs, victims),
            nodes: nodes.len(),
            one_bank_nodes: nodes.len() - several,
            several_bank_nodes: several,
            shared: shared.collect(),
            fragmentation,
            level: level(fragmentation).0,
        }
    }

    fn row(&self) -> (Tone, Vec<String>) {
        let banks: Vec<_> = self.banks.iter().map(String::as_str).collect();
        let score = format!("{:.2}", self.fragmentation);
        let nodes = cells![self.nodes, self.one_bank_nodes, self.several_bank_nodes];
        let rest = cells![score, self.level, banks.join(",")];
        let cells = [cells![self.facility], self.jobs.cells(), nodes, rest].concat();
        (level(self.fragmentation).1, cells)
    }
}

impl Analysis {
    pub fn new(snapshot: &Snapshot, preview: &Preview) -> Self {
        let victims = preview.decisions.iter().flat_map(|(_, victims)| victims);
        let victims: HashSet<JobId> = victims.map(|victim| victim.party.job).collect();
        let counted = |job: &&JobSnapshot| is_pending(job) || matches!(job.state, State::Run(_));
        let jobs: Vec<_> = snapshot.jobs.iter().filter(counted).collect();

        let facilities = group_by(&jobs, |job| (&job.facts.queue, bank::facility(&job.facts.bank)));
        let everyone = banks_by_rank(&jobs);
        let banks = group_by(&jobs, |job| &job.facts.bank).into_iter().map(|(bank, jobs)| {
            let nodes = banks_by_rank(&jobs);
            Bank {
                bank: bank.to_string(),
                jobs: Jobs::count(&jobs, &victims),
                nodes: nodes.len(),
                shared_nodes: nodes.keys().filter(|rank| everyone[rank].len() > 1).count(),
            }
        });
        let facilities = facilities.values().map(|jobs| Facility::new(jobs, &victims, snapshot));
        Self { facilities: facilities.collect(), banks: banks.collect() }
    }

    pub fn render(&self, format: &Format) -> Vec<String> {
        const JOBS: &str = ">PENDING >RUNNING >PREEMPTIBLE >TO-KILL";
        if self.banks.is_empty() {
            return vec!["No job is active.\n".into()];
        }
        let mut sections = Vec::new();
        for queue in self.facilities.chunk_by(|a, b| a.queue == b.queue) {
            let title = match queue[0].queue.as_str() {
                "" => "Facilities now".into(),
                name => format!("Facilities now in queue {name}"),
            };
            let headings =
                format!("FACILITY {JOBS} >NODES >ONE-BANK >SEVERAL >FRAGMENTATION LEVEL BANKS");
            let mut text = format.line(Tone::Heading, &title);
            text += &format.table(&headings, queue.iter().map(Facility::row));
            for Shared { banks, nodelist, .. } in queue.iter().flat_map(|each| &each.shared) {
                let line = format!("Shared by {}: {}", banks.join(", "), or_dash(nodelist));
                text += &format.line(Tone::Plain, &line);
            }
            sections.push(text);
        }
        let rows = self.banks.iter().map(|bank| {
            let nodes = cells![bank.nodes, bank.shared_nodes];
            (Tone::Plain, [cells![bank.bank], bank.jobs.cells(), nodes].concat())
        });
        let table = format.table(&format!("BANK {JOBS} >NODES >SHARED"), rows);
        sections.push(format.line(Tone::Heading, "Banks now, in all queues") + &table);
        sections
    }
}

#[test]
fn a_tenth_and_three_tenths_are_both_moderate() {
    let levels = [9.0, 10.0, 30.0, 31.0].map(|nodes| level(nodes / 100.0).0);
    assert_eq!(levels, ["low", "moderate", "moderate", "high"]);
}
