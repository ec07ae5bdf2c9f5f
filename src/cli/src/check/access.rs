// SPDX-License-Identifier: LGPL-3.0-only

//! Who may use each tier. The plugin does not decide that: flux-accounting does.

use std::collections::{BTreeMap, BTreeSet};

use killbot_engine::model::quoted;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::findings::{Findings, Level};
use super::policy::Site;
use crate::words::count;

const LOAD_IT: &str =
    "load flux-accounting's mf_priority.so, before killbot.so in the same plugins list";

pub enum Accounting {
    Absent,
    /// It is not running here, or its answer is not understood.
    Unknown,
    Loaded(Members),
}

/// From flux-accounting's answer to `flux jobtap query`.
#[derive(Deserialize)]
pub struct Members {
    #[serde(rename = "mf_priority_map")]
    users: Vec<User>,
    /// It lets anyone use a queue that is not among them.
    queues: BTreeMap<String, IgnoredAny>,
}

#[derive(Deserialize)]
struct User {
    banks: Vec<Association>,
}

#[derive(Deserialize)]
struct Association {
    bank_name: String,
    queues: BTreeSet<String>,
}

impl Accounting {
    pub fn read(answer: Value) -> Self {
        serde_json::from_value(answer).map_or(Self::Unknown, Self::Loaded)
    }
}

impl Members {
    fn users_with(&self, may_use: impl Fn(&Association) -> bool) -> usize {
        self.users.iter().filter(|user| user.banks.iter().any(&may_use)).count()
    }
}

pub fn check(site: &Site, accounting: &Accounting, findings: &mut Findings) {
    check_queues(site, accounting, findings);
    check_banks(site, accounting, findings);
}

fn terms(tier: Option<i32>, share: Option<f64>) -> String {
    let share = share.map(|share| format!(", share {share}%")).unwrap_or_default();
    format!("Tier {}{share}", tier.unwrap_or(0))
}

fn check_queues(site: &Site, accounting: &Accounting, findings: &mut Findings) {
    let privileged = BTreeSet::from_iter(site.settings.privileged_queues());
    let with_tiers = site.settings.queues.iter().filter(|(_, queue)| queue.tier.is_some());
    for name in &privileged | &with_tiers.map(|(name, _)| name).collect() {
        let queue = site.settings.queue(name);
        let terms = terms(queue.tier, queue.share);
        let subject = format!("queue {}", quoted(name));
        let allow = format!(
            "run `flux account add-queue {name}`, and give it to its users with `flux account edit-user USER --queues=...`"
        );
        let remedy = match accounting {
            Accounting::Unknown => {
                findings.saw(format!(
                    "{terms}: flux-accounting decides who may use {subject}, if it knows it."
                ));
                continue;
            }
            Accounting::Loaded(members) if members.queues.contains_key(name) => {
                let users = members.users_with(|it| it.queues.contains(name));
                let all = count(members.users.len(), "user");
                findings.saw(format!("{terms}: {users} of {all} may use {subject}."));
                continue;
            }
            Accounting::Loaded(_) => allow,
            Accounting::Absent => format!("{LOAD_IT}; then {allow}"),
        };
        findings.saw(format!("{terms}: {subject} is open to all users."));
        if privileged.contains(name) && site.has_guests {
            let gain = match queue.tier > Some(0) {
                true => "displace the jobs of lower tiers",
                false => "spend its share",
            };
            let text = format!("any user may use {subject}, and so {gain}");
            findings.add(Level::Problem, "open-tier", text, remedy);
        }
    }
}

fn check_banks(site: &Site, accounting: &Accounting, findings: &mut Findings) {
    let banks = &site.settings.banks;
    match accounting {
        Accounting::Absent if !banks.is_empty() => {
            let text = "the settings for banks do not count without flux-accounting";
            findings.add(Level::Problem, "no-accounting", text, LOAD_IT);
        }
        Accounting::Loaded(members) => {
            for (name, bank) in banks {
                let subject = format!("bank {}", quoted(name));
                match members.users_with(|it| it.bank_name == *name) {
                    0 => findings.add(
                        Level::Problem,
                        "no-such-bank",
                        format!(
                            "the settings name {subject}, which does not exist or has no users"
                        ),
                        "correct the name, or add its users and run `flux account-priority-update`",
                    ),
                    users => {
                        let all = count(members.users.len(), "user");
                        let terms = terms(bank.tier, bank.share);
                        findings.saw(format!("{terms}: {users} of {all} may use {subject}."));
                    }
                }
            }
        }
        _ => {}
    }
}
