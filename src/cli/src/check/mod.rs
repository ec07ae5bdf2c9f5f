// SPDX-License-Identifier: LGPL-3.0-only

//! `flux killbot check`: whether an instance, or a configuration, is set up safely.

mod access;
mod config;
mod file;
mod findings;
mod instance;
mod jobs;
mod keys;
mod miscount;
mod parts;
mod policy;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use crate::flux::Flux;
use crate::output::{Format, print, print_json};
use findings::Findings;

#[derive(clap::Args)]
pub struct Args {
    /// A TOML file, or a directory of them, to check in place of the instance
    path: Option<PathBuf>,
    #[command(flatten)]
    format: Format,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let mut findings = Findings::default();
    match &args.path {
        Some(path) => file::check(path, &mut findings)?,
        None => instance::check(&Flux::connect()?, &mut findings)?,
    }
    findings.sort();
    if args.format.json {
        print_json(&findings)?;
    } else {
        print(&findings.render(&args.format))?;
    }
    Ok(if findings.has_problem() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
