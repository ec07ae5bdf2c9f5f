// SPDX-License-Identifier: LGPL-3.0-only

//! Which jobs a command is about: those named, those on standard input, or all of the user's.

use std::collections::BTreeSet;
use std::io::{self, IsTerminal};

use anyhow::{Context, Result, ensure};
use killbot_engine::JobId;
use killbot_engine::view::Latest;

use crate::flux::{Flux, named};

#[derive(clap::Args)]
pub struct Jobs {
    /// Any id that each job has had. With - or none, they are read from standard input
    #[arg(value_name = "JOBID")]
    jobids: Vec<String>,
    /// All your active jobs, and those that wait to be requeued
    #[arg(short, long, conflicts_with = "jobids")]
    pub all: bool,
}

pub fn no_such(flux: &Flux, job: JobId) -> String {
    format!("you have no job {}; `flux jobs -a` lists yours", flux.id(job))
}

impl Jobs {
    /// Each job once, and the ids that name none of the user's.
    pub fn find(&self, flux: &Flux) -> Result<(Vec<Latest>, Vec<JobId>)> {
        let ids = if self.all { all_own(flux)? } else { self.given(flux)? };
        let (mut jobs, mut unknown, mut seen) = (Vec::new(), Vec::new(), BTreeSet::new());
        for (&id, latest) in ids.iter().zip(flux.latest(&ids)?) {
            match latest {
                Some(latest) => jobs.extend(seen.insert(latest.first).then_some(latest)),
                None if self.all => {}
                None => unknown.push(id),
            }
        }
        Ok((jobs, unknown))
    }

    /// All are read before any is acted on, so a bad one costs nothing.
    fn given(&self, flux: &Flux) -> Result<Vec<JobId>> {
        ensure!(
            !(self.jobids.is_empty() && io::stdin().is_terminal()),
            "name some jobs, send their ids to standard input, or use --all"
        );
        let mut ids = Vec::new();
        for word in self.jobids.iter().filter(|word| *word != "-") {
            ids.push(flux.parse_id(word)?);
        }
        if self.jobids.is_empty() || self.jobids.iter().any(|word| word == "-") {
            let text =
                io::read_to_string(io::stdin()).context("standard input is not UTF-8 text")?;
            for (line, word) in words(&text) {
                ids.push(
                    flux.parse_id(word)
                        .with_context(|| format!("line {line} of standard input"))?,
                );
            }
        }
        // An empty list is what a failed `flux submit` leaves in a pipe.
        let first = ids.first().context("there is no job id on standard input")?;
        named(flux, *first)?;
        Ok(ids)
    }
}

/// A job may pass from either list to the other meanwhile, so one is read before and after.
fn all_own(flux: &Flux) -> Result<Vec<JobId>> {
    let owed = || flux.own_owed_jobs().context("cannot learn which jobs wait to be requeued");
    let ids = BTreeSet::from_iter([owed()?, flux.own_active_jobs()?, owed()?].concat());
    Ok(ids.into_iter().collect())
}

/// Each with its line's number. Spaces and commas part them, and `#` begins a comment.
fn words(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let lines = text.trim_start_matches('\u{feff}').lines().zip(1..);
    lines.flat_map(|(line, number)| {
        let words = line
            .split('#')
            .next()
            .unwrap_or_default()
            .split(|c: char| c.is_whitespace() || c == ',');
        words
            .map(|word| word.trim_matches('"'))
            .filter(|word| !word.is_empty())
            .map(move |word| (number, word))
    })
}

#[test]
fn ids_are_read_as_people_save_them() {
    let text = "\u{feff}ƒ1\r\n\r\n  f2\tf3 # the big ones\r\n\"4\",5,\n6";
    let expected = [(1, "ƒ1"), (3, "f2"), (3, "f3"), (4, "4"), (4, "5"), (5, "6")];
    assert_eq!(Vec::from_iter(words(text)), expected);
}
