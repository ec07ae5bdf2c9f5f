// SPDX-License-Identifier: LGPL-3.0-only

//! Which parts of flux-killbot are installed on this node. Each is looked for as Flux looks for it.

use std::env;
use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, anyhow};

use super::config::{Config, PLUGIN};
use super::findings::{Findings, Level};

const RELAY: &str = "rc1.d/start_killbot_relay.py";
const INSTALL: &str = "install it, or under a prefix set";

/// Its output, or the last line of its complaint.
pub fn run_flux(
    arguments: impl IntoIterator<Item = impl AsRef<OsStr>>,
) -> Result<Result<String, String>> {
    let output = Command::new("flux").args(arguments).stdin(Stdio::null()).output();
    let output = output.context("cannot run flux; install Flux, or add it to PATH")?;
    let [out, error] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    let complaint = || error.trim().lines().last().unwrap_or_default().to_owned();
    Ok(if output.status.success() { Ok(out.trim().into()) } else { Err(complaint()) })
}

fn builtin(name: &str) -> Result<PathBuf> {
    run_flux(["config", "builtin", name])?.map(PathBuf::from).map_err(|cause| anyhow!(cause))
}

/// Only the node of rank 0 needs it.
pub fn check_plugin_file(config: &Config, findings: &mut Findings) -> Result<()> {
    let name = config.entry().and_then(|entry| entry["load"].as_str()).unwrap_or(PLUGIN);
    let path = builtin("jobtap_pluginpath")?.join(name);
    if !path.exists() {
        findings.add(
            Level::problem_if(config.entry().is_some()),
            "no-plugin",
            format!(
                "there is no {}, so Flux cannot start with it in its plugins list",
                path.display()
            ),
            "install the plugin, or give its whole path in the list",
        );
    }
    Ok(())
}

/// What login and compute nodes need.
pub fn check_user_parts(findings: &mut Findings) -> Result<()> {
    if run_flux(["submit", "--dry-run", "--requeue=1", "true"])?.is_err() {
        let (code, part, variable) = match run_flux(["submit", "--help"])? {
            Ok(help) if help.contains("--requeue") => {
                ("no-python-module", "the Python module flux_killbot", "PYTHONPATH")
            }
            _ => ("no-cli-plugin", "the CLI plugin killbot.py", "FLUX_CLI_PLUGINPATH"),
        };
        let text = format!(
            "{part} is not installed on this node, so jobs that are submitted here cannot use \
             --requeue, and do not get their queue's requeue"
        );
        findings.add(Level::Problem, code, text, format!("{INSTALL} {variable}"));
    }
    let split = |name| env::var_os(name).map(|it| Vec::from_iter(env::split_paths(&it)));
    let mut directories = match split("FLUX_MODPROBE_PATH") {
        Some(directories) => directories,
        None => vec![builtin("libexecdir")?.join("modprobe"), builtin("confdir")?.join("modprobe")],
    };
    directories.extend(split("FLUX_MODPROBE_PATH_APPEND").unwrap_or_default());
    if !directories.iter().any(|directory| directory.join(RELAY).exists()) {
        findings.add(
            Level::Note,
            "no-relay",
            "the relay is not installed on this node; where compute nodes lack it, a batch job \
             gets no signal before it is preempted",
            format!("on the compute nodes, {INSTALL} FLUX_MODPROBE_PATH_APPEND"),
        );
    }
    Ok(())
}
