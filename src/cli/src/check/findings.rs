// SPDX-License-Identifier: LGPL-3.0-only

//! What a check has seen, and what it has found wrong.

use serde::Serialize;

use crate::output::{Format, Tone};
use crate::words::count;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    /// It loses work, lets users get around the policy, or keeps a setting from working.
    Problem,
    /// It may be what the site wants.
    Note,
}

impl Level {
    pub fn problem_if(is_problem: bool) -> Self {
        if is_problem { Self::Problem } else { Self::Note }
    }
}

#[derive(Debug, Serialize)]
struct Finding {
    level: Level,
    /// Names its kind for programs, whatever the wording.
    code: &'static str,
    text: String,
    remedy: String,
}

#[derive(Debug, Default, Serialize)]
pub struct Findings {
    seen: Vec<String>,
    findings: Vec<Finding>,
}

impl Findings {
    /// Something that was looked at, right or wrong.
    pub fn saw(&mut self, fact: impl Into<String>) {
        self.seen.push(fact.into());
    }

    pub fn add(
        &mut self,
        level: Level,
        code: &'static str,
        text: impl Into<String>,
        remedy: impl Into<String>,
    ) {
        self.findings.push(Finding { level, code, text: text.into(), remedy: remedy.into() });
    }

    pub fn sort(&mut self) {
        self.findings.sort_by_key(|finding| finding.level);
    }

    pub fn has_problem(&self) -> bool {
        self.count_of(Level::Problem) > 0
    }

    fn count_of(&self, level: Level) -> usize {
        self.findings.iter().filter(|finding| finding.level == level).count()
    }

    pub fn render(&self, format: &Format) -> String {
        let mut sections =
            vec![String::from_iter(self.seen.iter().map(|fact| format.line(Tone::Plain, fact)))];
        sections.extend(self.findings.iter().map(|Finding { level, text, remedy, .. }| {
            let tone = if *level == Level::Problem { Tone::Bad } else { Tone::Warning };
            format.line(tone, &format!("{level:?}: {text}."))
                + &format.line(Tone::Plain, &format!("  Remedy: {remedy}."))
        }));
        sections.push(match [Level::Problem, Level::Note].map(|level| self.count_of(level)) {
            [0, 0] => format.line(Tone::Good, "No problem found."),
            [0, notes] => format!("No problem found; {}.\n", count(notes, "note")),
            [problems, notes] => {
                format!("{} found; {}.\n", count(problems, "problem"), count(notes, "note"))
            }
        });
        sections.retain(|section| !section.is_empty());
        sections.join("\n")
    }
}
