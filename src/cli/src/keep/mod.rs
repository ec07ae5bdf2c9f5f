// SPDX-License-Identifier: LGPL-3.0-only

//! The commands that keep a program's work through a requeue: `once` and `resumable`.

mod coordinator;
mod gate;
mod member;
pub mod once;
pub mod resumable;
mod saves;

use std::ffi::{OsString, c_int};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Child, ExitCode, ExitStatus};
use std::time::Duration;

use anyhow::Result;

use crate::ffi::process::Signals;

#[derive(clap::Args)]
pub struct Args {
    /// Keep the state under this directory, which every node must see
    #[arg(long, value_name = "DIR", default_value = ".")]
    dir: PathBuf,
    /// Tell this command from others of the job by NAME
    ///
    /// The default is its words, its working directory and its --cc number.
    #[arg(long)]
    name: Option<String>,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

/// A warning is a signal, and a job may choose any. These are the ones that do not come from a
/// fault or from job control.
fn block_warnings() -> Signals {
    use libc::*;
    let named = [SIGHUP, SIGINT, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM, SIGTERM, SIGURG, SIGXCPU];
    let others = [SIGCHLD, SIGCONT, SIGWINCH];
    Signals::block(named.into_iter().chain(others).chain(SIGRTMIN()..=SIGRTMAX()))
}

enum Happening {
    Signal(c_int),
    Exit(ExitStatus),
}

/// A signal that came before the child's exit is told before it.
fn next(signals: &Signals, child: &mut Child) -> Result<Happening> {
    loop {
        let status = child.try_wait()?;
        let within = if status.is_some() { Duration::ZERO } else { Duration::from_secs(60) };
        match (signals.take(within), status) {
            (Some(libc::SIGCHLD), _) | (None, None) => {}
            (Some(signal), _) => return Ok(Happening::Signal(signal)),
            (None, Some(status)) => return Ok(Happening::Exit(status)),
        }
    }
}

/// As a shell gives it.
fn exit_code(status: ExitStatus) -> ExitCode {
    ExitCode::from(status.signal().map_or(status.code().unwrap_or(1), |it| 128 + it) as u8)
}
