// SPDX-License-Identifier: LGPL-3.0-only

//! Sets the settings against what the instance's recent jobs have asked for and done.

use std::collections::BTreeMap;

use anyhow::Result;
use killbot_engine::model::attributes::Wishes;
use killbot_engine::model::duration;
use killbot_engine::{JobId, Settings};
use serde::Deserialize;
use serde_json::{Value, json};

use super::findings::{Findings, Level};
use super::policy::{SHORTEST_USEFUL_GRACE, signal_grace};
use crate::flux::Flux;
use crate::words::{count, now};

/// Of the jobs in each of [`STATES`]. Each costs a request for its jobspec.
const SAMPLE: usize = 300;
/// As job-list numbers them: pending, running or in cleanup, and inactive, which it gives newest first.
const STATES: [u32; 3] = [14, 48, 64];

#[derive(Deserialize)]
struct Job {
    id: JobId,
    #[serde(default)]
    queue: String,
    t_run: Option<f64>,
    t_cleanup: Option<f64>,
    t_inactive: Option<f64>,
}

pub fn check(flux: &Flux, settings: &Settings, findings: &mut Findings) -> Result<()> {
    #[derive(Deserialize)]
    struct Answer {
        jobs: Vec<Job>,
    }
    let mut jobs = Vec::new();
    for states in STATES {
        let request = json!({
            "max_entries": SAMPLE, "constraint": {"states": [states]},
            "attrs": ["queue", "t_run", "t_cleanup", "t_inactive"],
        });
        jobs.extend(flux.rpc::<Answer>("job-list.list", &request)?.jobs);
    }
    check_graces(flux, &jobs, settings, findings)?;
    check_epilogs(flux, &jobs, settings, findings)
}

fn check_graces(
    flux: &Flux,
    jobs: &[Job],
    settings: &Settings,
    findings: &mut Findings,
) -> Result<()> {
    // By the key that sets their grace, which comes with them.
    let mut short: BTreeMap<String, (f64, Vec<(f64, JobId)>)> = BTreeMap::new();
    let mut signalled = 0;
    for job in jobs {
        let Some(jobspec) = flux.job_info(job.id, "jobspec")? else { continue };
        let jobspec: Value = serde_json::from_str(&jobspec).unwrap_or_default();
        let Some(wanted) = grace_wanted(&jobspec["attributes"]["system"], &job.queue, settings)
        else {
            continue;
        };
        signalled += 1;
        let (grace, key) = signal_grace(settings, &job.queue);
        if grace < wanted {
            short.entry(key).or_insert((grace, Vec::new())).1.push((wanted, job.id));
        }
    }
    findings.saw(format!(
        "Signals: of {}, {signalled} can be preempted and asked for a signal.",
        count(jobs.len(), "recent job")
    ));
    for (key, (grace, jobs)) in short {
        let Some(&(wanted, job)) = jobs.iter().max_by(|a, b| a.0.total_cmp(&b.0)) else { continue };
        let [grace, wanted] = [grace, wanted].map(duration::format);
        findings.add(
            Level::Problem,
            "short-grace",
            format!(
                "{} asked for a signal, and would have only {grace} to act on it; {} needs {wanted}",
                count(jobs.len(), "recent job"),
                flux.id(job)
            ),
            format!("set {key} to {wanted} or more"),
        );
    }
    Ok(())
}

/// The time that a preemptible job wants between its signal and its end. None if it asks for no signal.
fn grace_wanted(system: &Value, queue: &str, settings: &Settings) -> Option<f64> {
    let own = duration::from_json(&system["preemptible-after"]).ok().map(duration::from_number);
    settings.class_in_queue(queue, own).ok()?.filter(|after| after.is_finite())?;
    let option = system["shell"]["options"].get("signal");
    let wishes = Wishes::parse(system.get("killbot"), option).ok()?;
    // `--signal=USR1@TIME` asks for that long before the job's time limit.
    let before_limit = option.and_then(|it| duration::from_json(&it["timeleft"]).ok());
    wishes.signal.map(|_| wishes.grace.or(before_limit).unwrap_or(SHORTEST_USEFUL_GRACE))
}

/// Flux keeps no record of housekeeping that is over.
fn check_epilogs(
    flux: &Flux,
    jobs: &[Job],
    settings: &Settings,
    findings: &mut Findings,
) -> Result<()> {
    let (stats, now) = (flux.rpc::<Value>("job-manager.stats-get", &json!({}))?, now());
    let cleanup = |job: &Job| Some(job.t_inactive.unwrap_or(now) - job.t_run.and(job.t_cleanup)?);
    let mut times = BTreeMap::from_iter(jobs.iter().filter_map(|it| Some((it.id, cleanup(it)?))));
    for (id, it) in stats["housekeeping"]["running"].as_object().into_iter().flatten() {
        *times.entry(flux.parse_id(id)?).or_default() +=
            now - it["t_start"].as_f64().unwrap_or(now);
    }
    let Some((&job, &longest)) = times.iter().max_by(|a, b| a.1.total_cmp(b.1)) else {
        findings.saw("Epilogs: no job has ended yet, so plan-timeout is not checked.");
        return Ok(());
    };
    let [timeout, took] = [settings.plan_timeout, longest].map(duration::format);
    let seen = count(times.len(), "job");
    findings.saw(format!("Epilogs: the longest of {seen} took {took}; plan-timeout is {timeout}."));
    if longest >= settings.plan_timeout {
        findings.add(
            Level::Problem,
            "plan-timeout",
            format!(
                "plan-timeout is {timeout}, but the epilog and housekeeping of {} kept its nodes \
                 for {took}, so more jobs may be ended for room that is on its way",
                flux.id(job)
            ),
            format!("set plan-timeout to {} or more", duration::format(2.0 * longest)),
        );
    }
    Ok(())
}

#[test]
fn a_job_wants_the_time_that_it_names_if_it_can_be_preempted() {
    let settings = Settings::from_tables([&json!({"queues.low.preemptible-after": 0})]).unwrap();
    let wanted = |queue, system: Value| grace_wanted(&system, queue, &settings);
    let shell = json!({"options": {"signal": {"signum": 10, "timeleft": 300}}});
    assert_eq!(wanted("low", json!({"shell": shell})), Some(300.0));
    assert_eq!(wanted("low", json!({"shell": shell, "killbot": {"grace": "1m"}})), Some(60.0));
    assert_eq!(wanted("low", json!({"shell": shell, "killbot": {"signal": "none"}})), None);
    assert_eq!(wanted("high", json!({"shell": shell})), None);
    let own = json!({"preemptible-after": 5, "killbot": {"signal": "TERM"}});
    assert_eq!(wanted("high", own), Some(SHORTEST_USEFUL_GRACE));
}
