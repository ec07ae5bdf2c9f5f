// SPDX-License-Identifier: LGPL-3.0-only

//! Checks a configuration with no instance. Flux's own command reads it, for Flux refuses some
//! files that other readers of TOML accept.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result};
use killbot_engine::model::accounting;

use super::access::{self, Accounting};
use super::config::{ADD_ENTRY, Config, PLUGIN};
use super::findings::{Findings, Level};
use super::parts::run_flux;
use super::policy::{self, Site};

pub fn check(path: &Path, findings: &mut Findings) -> Result<()> {
    let metadata = path.metadata().with_context(|| format!("cannot read {}", path.display()))?;
    let config = match read(path)? {
        Ok(config) => config,
        Err(cause) => {
            findings.add(
                Level::Problem,
                "bad-file",
                format!("Flux cannot read it: {cause}"),
                "write TOML 1.0, saved as UTF-8 with no byte-order mark; put a duration such as \
                 \"10m\" or \"inf\" in quotes",
            );
            return Ok(());
        }
    };
    if metadata.is_dir() {
        check_replaced_lists(path, &config, findings)?;
    }
    let settings = config.settings(findings);
    config.check_plugins(findings);
    let has_list = config.plugins().is_some();
    if !config.loads(PLUGIN) {
        // One file may have the settings, and another the list.
        let is_elsewhere =
            metadata.is_file() && !has_list && config.get("job-manager.killbot").is_object();
        let text = "this configuration does not load the plugin";
        findings.add(Level::problem_if(!is_elsewhere), "not-listed", text, ADD_ENTRY);
    }
    let scheduler = config.get("modules.alternatives.sched").as_str();
    policy::check_scheduler(scheduler.unwrap_or_default(), findings);
    let site = Site {
        config: &config,
        settings: &settings,
        has_guests: config.get("access.allow-guest-user") != false,
        defines_all_queues: metadata.is_dir() || !config.queues().is_empty(),
    };
    site.check(findings);
    let accounting = match has_list && !config.loads(accounting::PLUGIN) {
        true => Accounting::Absent,
        false => Accounting::Unknown,
    };
    access::check(&site, &accounting, findings);
    Ok(())
}

/// The inner error is Flux's complaint.
fn read(path: &Path) -> Result<Result<Config, String>> {
    let mut option = OsString::from("--config-path=");
    option.push(path);
    Ok(match run_flux(["config".into(), "get".into(), option])? {
        Ok(json) => Ok(Config(serde_json::from_str(&json).context("flux config get")?)),
        Err(cause) => Err(cause.trim_start_matches("flux-config: ").into()),
    })
}

/// Flux merges tables, but keeps only the last of several lists.
fn check_replaced_lists(directory: &Path, merged: &Config, findings: &mut Findings) -> Result<()> {
    let mut paths = Vec::new();
    for entry in directory.read_dir()? {
        paths.extend(Some(entry?.path()).filter(|it| it.extension() == Some("toml".as_ref())));
    }
    paths.sort();
    for path in paths {
        let Ok(config) = read(&path)? else { continue };
        let listed = config.plugins().into_iter().flatten();
        for (name, _) in listed.filter(|(name, _)| !merged.loads(name)) {
            findings.add(
                Level::Problem,
                "list-replaced",
                format!(
                    "{} loads {name}, but a later file's plugins list replaces its own",
                    path.display()
                ),
                "keep one plugins list, with every plugin in it",
            );
        }
    }
    Ok(())
}
