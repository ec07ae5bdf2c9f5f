// SPDX-License-Identifier: LGPL-3.0-only

//! `flux killbot clear`.

use std::collections::HashMap;

use anyhow::{Context, Result, anyhow, bail, ensure};
use chrono::{DateTime, Days, Local, NaiveDateTime, NaiveTime};
use killbot_engine::model::hostlist::Hostlist;
use killbot_engine::model::idset::IdSet;
use killbot_engine::model::{duration, quoted};
use killbot_engine::view::Ruling;
use killbot_engine::{Inventory, State};
use serde_json::json;

use super::{Manner, OWNER_ONLY};
use crate::flux::{Flux, reword};
use crate::output::{Tone, cells, print_json, print_sections};
use crate::snapshot::Snapshot;
use crate::words::{count, when};

/// Flux's default for `exec.kill-timeout`, in seconds.
const KILL_TIMEOUT: f64 = 5.0;

#[derive(clap::Args)]
pub struct Args {
    /// A hostlist such as node[1-16], or ranks such as 0-15
    #[arg(value_name = "TARGETS")]
    targets: String,
    /// Fail if any job will still be there; the other jobs are preempted all the same
    #[arg(long, conflicts_with = "cancel")]
    strict: bool,
    /// When they must be clear: in a duration such as 2h, at 18:00, or at 2026-01-31T18:00
    /// [default: as soon as can be]
    #[arg(long, value_name = "TIME", value_parser = |text: &str| time(text, Local::now()), conflicts_with = "cancel")]
    by: Option<f64>,
    #[command(flatten)]
    manner: Manner,
}

pub fn run(Args { targets, strict, by, manner }: &Args) -> Result<()> {
    let flux = Flux::connect()?;
    let snapshot = Snapshot::take(&flux).map_err(|error| reword(error, libc::EPERM, OWNER_ONLY))?;
    let (ranks, now) = (ranks_of(targets, &snapshot.inventory)?, snapshot.cluster.time);
    // A job that is ended may hold its nodes until it is killed.
    let margin = duration::from_json(&flux.config("exec", "kill-timeout")?).unwrap_or(KILL_TIMEOUT);
    let deadline = by.map_or(0.0, |by| (by - margin).max(0.0));

    let (mut to_end, mut expiring, mut nodes) = (Vec::new(), Vec::new(), HashMap::new());
    for job in &snapshot.jobs {
        let State::Run(held) = &job.state else { continue };
        let among: IdSet =
            held.shares.iter().map(|it| it.rank).filter(|&it| ranks.contains(it)).collect();
        match held.expires.filter(|&time| time <= deadline) {
            _ if among.is_empty() => continue,
            Some(time) => expiring.push((job.facts.id, time)),
            None => to_end.push(job.facts.id),
        }
        nodes.insert(job.facts.id, (job.facts.user, snapshot.hosts(&among)));
    }
    if manner.cancel {
        return manner.withdraw(&flux, &to_end);
    }
    let rulings = manner.give(&flux, &to_end, deadline)?.jobs;
    let is_late = |it: &&Ruling| it.deadline.is_none_or(|ends| by.is_some_and(|by| ends > by));
    let remaining = Vec::from_iter(rulings.iter().filter(is_late).map(|it| it.job));
    let in_service: IdSet =
        ranks.iter().filter(|&it| !snapshot.cluster.survey.unusable.contains(it)).collect();
    let in_service = snapshot.hosts(&in_service);
    let stay = format!("{} will still be there", count(remaining.len(), "job"));
    let verdict =
        || if *strict && !remaining.is_empty() { Err(anyhow!(stay.clone())) } else { Ok(()) };
    if manner.format.json {
        let expiring =
            Vec::from_iter(expiring.iter().map(|(job, time)| json!({"job": job, "expires": time})));
        print_json(json!({
        "time": now, "dry-run": manner.dry_run, "jobs": rulings, "expiring": expiring, "remaining": remaining, "undrained": in_service,
        }))?;
        return verdict();
    }

    let fates = rulings.iter().map(|it| (it.job, manner.fate(it, now)));
    let fates = fates.chain(expiring.iter().map(|&(job, time)| {
        (job, (Tone::Plain, format!("reaches its time limit {}", when(time, now))))
    }));
    let rows = fates.map(|(job, (tone, fate))| {
        (tone, cells![flux.id(job), flux.user(nodes[&job].0), nodes[&job].1, fate])
    });
    let table = if nodes.is_empty() {
        "No job runs there.\n".into()
    } else {
        manner.format.table("JOBID USER NODELIST FATE", rows)
    };
    let warnings = [
        (!remaining.is_empty() && !strict).then(|| format!("{stay}.")),
        (!in_service.is_empty()).then(|| {
            format!("Other jobs may start there until you run `flux resource drain {in_service}`.")
        }),
    ];
    print_sections([
        table,
        warnings.iter().flatten().map(|it| manner.format.line(Tone::Warning, it)).collect(),
    ])?;
    verdict()
}

/// As for `flux resource drain`, what can be read as ranks is.
fn ranks_of(targets: &str, inventory: &Inventory) -> Result<IdSet> {
    if let Some(ranks) = targets.parse::<IdSet>().ok().filter(|ranks| !ranks.is_empty()) {
        let known: IdSet = inventory.nodes.iter().map(|node| node.rank).collect();
        if let Some(rank) = ranks.iter().find(|&rank| !known.contains(rank)) {
            bail!("the instance has no rank {rank}");
        }
        return Ok(ranks);
    }
    let hosts: Hostlist =
        targets.parse().context("write a hostlist such as node[1-16], or ranks")?;
    ensure!(hosts.count() > 0, "no host is named");
    // Brokers of a test instance share a host.
    let mut ranks: HashMap<&str, Vec<u32>> = HashMap::new();
    inventory
        .hosts
        .iter()
        .zip(&inventory.nodes)
        .for_each(|(host, node)| ranks.entry(host).or_default().push(node.rank));
    let mut found: Vec<u32> = Vec::new();
    for host in hosts.names() {
        found.extend(
            ranks
                .get(host.as_str())
                .with_context(|| format!("the instance has no host {}", quoted(&host)))?,
        );
    }
    Ok(found.into_iter().collect())
}

/// Seconds since 1970. A time of day is the next such, in the local zone.
fn time(text: &str, now: DateTime<Local>) -> Result<f64> {
    if let Some(seconds) = duration::parse(text).ok().filter(|it| it.is_finite()) {
        return Ok(now.timestamp_millis() as f64 / 1000.0 + seconds);
    }
    let (date, clock) =
        text.split_once(['T', ' ']).map_or((None, text), |(date, clock)| (Some(date), clock));
    let local = clock.parse::<NaiveTime>().and_then(|clock| {
        let next = now.date_naive() + Days::new((clock <= now.time()).into());
        Ok(NaiveDateTime::new(date.map_or(Ok(next), str::parse)?, clock))
    });
    let time = match local {
        Ok(local) => local.and_local_timezone(Local).earliest(),
        Err(_) => text.parse().ok(),
    };
    let time =
        time.context("write a duration such as 2h, or a time such as 18:00 or 2026-01-31T18:00")?;
    ensure!(time > now, "that time is past");
    Ok(time.timestamp() as f64)
}

#[test]
fn a_time_is_a_duration_a_time_of_day_or_a_date_to_come() {
    let now =
        "2026-01-14T12:00:00".parse::<NaiveDateTime>().unwrap().and_local_timezone(Local).unwrap();
    let hours = |text| time(text, now).ok().map(|time| (time - now.timestamp() as f64) / 3600.0);
    let texts = ["+2h", "18:00", "11:00", "2026-01-15 13:00", "2026-01-14T12:30:00"];
    assert_eq!(texts.map(hours), [2.0, 6.0, 23.0, 25.0, 0.5].map(Some));
    assert_eq!(["2026-01-13T12:00", "soon", "inf", "25:00"].map(hours), [None; 4]);
}
