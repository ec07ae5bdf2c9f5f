// SPDX-License-Identifier: LGPL-3.0-only

//! Checks a running instance, with or without the plugin.

use anyhow::Result;
use killbot_engine::Settings;
use killbot_engine::model::{accounting, quoted};
use serde::Deserialize;
use serde_json::{Value, json};

use super::access::{self, Accounting};
use super::config::{self, ADD_ENTRY, Config, PLUGIN};
use super::findings::{Findings, Level};
use super::policy::{self, Site};
use super::{jobs, miscount, parts};
use crate::flux::{Flux, reword};

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// The oldest and the newest minor versions of flux-core 0 that are tested.
const TESTED: [u32; 2] = [86, 88];
const FLUXION: &str = "sched-fluxion-qmanager";
const RELOAD: &str = "flux jobtap remove killbot.so && flux jobtap load killbot.so";

pub fn check(flux: &Flux, findings: &mut Findings) -> Result<()> {
    #[derive(Deserialize)]
    struct List {
        plugins: Vec<String>,
    }
    let list = flux.rpc::<List>("job-manager.jobtap", &json!({"query_only": true}));
    let advice = "only the instance owner may check the instance; anyone may check a file";
    let list = list.map_err(|error| reword(error, libc::EPERM, advice))?.plugins;
    // Flux's own begin with a dot.
    let plugins = Vec::from_iter(list.iter().map(String::as_str).filter(|it| !it.starts_with('.')));
    let config = Config(flux.rpc("config.get", &json!({}))?);
    let has_guests = config.get("access.allow-guest-user") == true;

    check_flux_version(&flux.attribute("version")?.unwrap_or_default(), findings);
    check_scheduler(flux, &config, findings)?;
    findings.saw(format!("Plugins, in order: {}.", or_none(&plugins)));
    let mut settings = config.settings(findings);
    if plugins.contains(&PLUGIN) {
        settings = check_loaded(flux, settings, findings)?;
        config::check_order(&plugins, "loaded", &format!("run `{RELOAD}`"), findings);
    } else {
        let remedy = "run `flux jobtap load killbot.so`";
        findings.add(Level::Note, "not-loaded", "the plugin is not loaded", remedy);
    }
    config.check_plugins(findings);
    if !config.loads(PLUGIN) {
        // An instance with one user is seldom restarted.
        let level = Level::problem_if(has_guests && plugins.contains(&PLUGIN));
        findings.add(
            level,
            "not-listed",
            "Flux will not load the plugin when it restarts",
            ADD_ENTRY,
        );
    }

    let site = Site { config: &config, settings: &settings, has_guests, defines_all_queues: true };
    site.check(findings);
    let accounting = match plugins.contains(&accounting::PLUGIN) {
        true => Accounting::read(query(flux, accounting::PLUGIN)?),
        false => Accounting::Absent,
    };
    access::check(&site, &accounting, findings);
    if plugins.contains(&accounting::PLUGIN) {
        miscount::check(flux, &config.queues(), findings)?;
    }
    jobs::check(flux, &settings, findings)?;

    let needs_file = config.entry().is_some() || !plugins.contains(&PLUGIN);
    if needs_file && flux.attribute("rank")?.as_deref() == Some("0") {
        parts::check_plugin_file(&config, findings)?;
    }
    parts::check_user_parts(findings)
}

fn or_none(names: &[&str]) -> String {
    if names.is_empty() { "none".into() } else { names.join(", ") }
}

fn query(flux: &Flux, plugin: &str) -> Result<Value> {
    flux.rpc("job-manager.jobtap-query", &json!({"name": plugin}))
}

fn check_flux_version(version: &str, findings: &mut Findings) {
    findings.saw(format!("Versions: flux-core {version}, flux-killbot {VERSION}."));
    let mut numbers = version.split('.').map(|number| number.parse().unwrap_or(0));
    let (found, [oldest, newest]) = ([numbers.next(), numbers.next()], TESTED);
    if found < [Some(0), Some(oldest)] {
        let text = format!("flux-core {version} is older than any that the plugin is tested with");
        findings.add(
            Level::Problem,
            "flux-version",
            text,
            format!("upgrade to 0.{oldest} or later"),
        );
    } else if found > [Some(0), Some(newest)] {
        let text = format!("flux-core {version} is newer than any that the plugin is tested with");
        let remedy = "run flux-killbot's tests with it, or begin with dry-run = true";
        findings.add(Level::Note, "flux-version", text, remedy);
    }
}

fn check_scheduler(flux: &Flux, config: &Config, findings: &mut Findings) -> Result<()> {
    #[derive(Deserialize)]
    struct List {
        mods: Vec<Module>,
    }
    #[derive(Deserialize)]
    struct Module {
        name: String,
        services: Vec<String>,
    }
    let modules = flux.rpc_to(0, "module.list", &json!({})).map(|list: List| list.mods)?;
    let Some(Module { name, .. }) = modules.iter().find(|it| it.services.contains(&"sched".into()))
    else {
        let text = "no scheduler is loaded, so nothing is preempted";
        findings.add(Level::Problem, "scheduler", text, "load Fluxion or sched-simple");
        return Ok(());
    };
    findings.saw(format!("Scheduler: {}.", if name == FLUXION { "Fluxion" } else { name }));
    policy::check_scheduler(name, findings);
    if ![FLUXION, "sched-simple", "sched-fifo", "sched-backfill"].contains(&name.as_str()) {
        let text = format!("the plugin does not know {}, and takes it to backfill", quoted(name));
        findings.add(Level::Note, "scheduler", text, "try it with dry-run = true first");
    }
    let has_no_limit = |queue: &&str| {
        let keys = ["limits.duration", "jobspec.defaults.system.duration"];
        keys.iter().all(|key| config.policy_duration(queue, key).is_none())
    };
    let queues = Some(config.queues()).filter(|it| !it.is_empty()).unwrap_or(vec![""]);
    if name == FLUXION && queues.iter().any(has_no_limit) {
        findings.add(
            Level::Note,
            "no-time-limit",
            "no default time limit is set; if jobs without a limit fill the nodes that a new job \
             needs, Fluxion 0.54 rejects the new job, and nothing can be preempted for it",
            "set a default in policy.jobspec.defaults.system.duration",
        );
    }
    Ok(())
}

/// Returns the settings that are in force, or the `configured` ones if the plugin does not say.
fn check_loaded(flux: &Flux, configured: Settings, findings: &mut Findings) -> Result<Settings> {
    let answer = query(flux, PLUGIN)?;
    let settings = Settings::deserialize(&answer).ok().filter(|_| answer["version"] == VERSION);
    let Some(settings) = settings else {
        let text = "the plugin that is loaded is not of the same release as this command";
        let remedy = format!("install one release everywhere, and then run `{RELOAD}`");
        findings.add(Level::Problem, "plugin-version", text, remedy);
        return Ok(configured);
    };
    if let Some(trouble) = flux.ask::<Value>("status", json!({}))?["trouble"].as_str() {
        let remedy = format!("see `flux dmesg | grep killbot`; after a panic, run `{RELOAD}`");
        findings.add(
            Level::Problem,
            "trouble",
            format!("nothing is being preempted: {trouble}"),
            remedy,
        );
    }
    if answer["paused"] == true {
        findings.add(Level::Note, "paused", "preemption is paused", "run `flux killbot resume`");
    }
    if settings.dry_run {
        findings.saw("This is a dry run: no job is preempted.");
    }
    let (mut arguments, lasting) = (settings.as_arguments(), configured.as_arguments());
    arguments.retain(|argument| !lasting.contains(argument));
    if !arguments.is_empty() {
        findings.add(
            Level::Note,
            "load-arguments",
            format!("a reload or a restart will lose {}", arguments.join(" ")),
            "put them in [job-manager.killbot]",
        );
    }
    Ok(settings)
}

#[test]
fn a_version_of_flux_is_compared_by_its_numbers() {
    let level = |version| {
        let mut findings = Findings::default();
        check_flux_version(version, &mut findings);
        json!(findings)["findings"][0]["level"].as_str().unwrap_or_default().to_owned()
    };
    let versions = ["0.9.0", "0.86.0", "0.88.0-12-gabc", "0.100.1", "1.0.0"];
    assert_eq!(versions.map(level), ["problem", "", "", "note", "note"]);
}
