// SPDX-License-Identifier: LGPL-3.0-only

//! How far a long replay has come, on standard error: a bar on a terminal, and otherwise lines.

use std::io::{self, IsTerminal, Write};
use std::sync::Once;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

/// A replay that is over sooner shows no bar.
const LONG_RUN: Duration = Duration::from_millis(500);
const SECONDS_BETWEEN_LINES: u64 = 5;
/// The clock is read once in so many steps.
const STRIDE: u64 = 16;

/// The bar is cleared when it is dropped.
pub struct Progress {
    bar: ProgressBar,
    shown: Once,
    is_terminal: bool,
    lines: AtomicU64,
}

impl Progress {
    pub fn new(task: &'static str, steps: usize) -> Result<Self> {
        let style = ProgressStyle::with_template("{msg:22} {wide_bar} {percent:>3}%")?;
        let bar = ProgressBar::with_draw_target(Some(steps as u64), ProgressDrawTarget::hidden());
        Ok(Self {
            bar: bar.with_style(style).with_message(task).with_finish(ProgressFinish::AndClear),
            shown: Once::new(),
            is_terminal: io::stderr().is_terminal(),
            lines: AtomicU64::new(0),
        })
    }

    pub fn step(&self) {
        let bar = &self.bar;
        bar.inc(1);
        if !bar.position().is_multiple_of(STRIDE) || bar.elapsed() < LONG_RUN {
            return;
        }
        let due = bar.elapsed().as_secs() / SECONDS_BETWEEN_LINES;
        if self.is_terminal {
            self.shown.call_once(|| bar.set_draw_target(ProgressDrawTarget::stderr()));
        } else if self.lines.fetch_max(due, Ordering::Relaxed) < due {
            let percent = 100 * bar.position() / bar.length().unwrap_or(0).max(1);
            // A closed standard error is no reason to lose the replay.
            _ = writeln!(io::stderr(), "{}: {percent}%", bar.message());
        }
    }
}
