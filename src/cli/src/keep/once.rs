// SPDX-License-Identifier: LGPL-3.0-only

//! `flux killbot once`: runs a command unless it has succeeded in an earlier run of the job.

use std::process::{Command, ExitCode};

use anyhow::{Context, Result};

use super::member::Member;
use super::{Args, Happening, block_warnings, exit_code, next};

pub fn run(args: &Args) -> Result<ExitCode> {
    let signals = block_warnings();
    let member = Member::claim(args)?;
    if member.have_all_tasks_succeeded() {
        return Ok(ExitCode::SUCCESS);
    }
    let mut command = Command::new(&args.command[0]);
    signals.unblock_in(command.args(&args.command[1..]));
    // It shares our process group, and so gets each of Flux's signals itself.
    let mut child = command
        .spawn()
        .inspect_err(|_| member.give_up())
        .with_context(|| format!("cannot run {}", args.command[0].display()))?;
    let mut is_signalled = false;
    let status = loop {
        match next(&signals, &mut child)? {
            Happening::Signal(_) => is_signalled = true,
            Happening::Exit(status) => break status,
        }
    };
    // One that was signalled may only have saved its state.
    if status.success() && !is_signalled {
        member.note_success()?;
    } else {
        member.give_up();
    }
    Ok(exit_code(status))
}
