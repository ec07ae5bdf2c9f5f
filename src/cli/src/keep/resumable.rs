// SPDX-License-Identifier: LGPL-3.0-only

//! `flux killbot resumable`: runs a command under DMTCP, saves it on a signal, and resumes it in the
//! job's next run.

use std::os::unix::process::CommandExt;
use std::process::{Child, ExitCode};
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Context, Result, ensure};

use super::coordinator::Coordinator;
use super::member::Member;
use super::saves::Saves;
use super::{Args, Happening, block_warnings, exit_code, next};
use crate::ffi::process::{self, Signals};

/// EX_TEMPFAIL: the work is not done, and the command is to be run again.
const SAVED: u8 = 75;
/// DMTCP refuses to save a program that is still being started or resumed.
const ASK_AGAIN_AFTER: Duration = Duration::from_millis(100);

pub fn run(args: &Args) -> Result<ExitCode> {
    let signals = block_warnings();
    let member = Member::claim(args)?;
    if member.has_succeeded() {
        return Ok(ExitCode::SUCCESS);
    }
    let ended = run_as(&member, args, &signals);
    if !member.has_succeeded() {
        member.give_up();
    }
    ended
}

fn run_as(member: &Member, args: &Args, signals: &Signals) -> Result<ExitCode> {
    let saves = Saves::open(member.path("saves"))?;
    let mut coordinator = Coordinator::start(&saves.draft())?;
    let mut program = start(args, &saves, &coordinator, signals)?;
    let warning = loop {
        match next(signals, &mut program.0)? {
            // These come unasked, after a stop or from a terminal.
            Happening::Signal(libc::SIGCONT | libc::SIGWINCH) => {}
            Happening::Signal(signal) if begin_save(&coordinator, &mut program.0)? => break signal,
            Happening::Signal(_) => {}
            Happening::Exit(status) => {
                if status.success() {
                    member.note_success()?;
                    saves.discard()?;
                } else {
                    eprint!("{}", coordinator.complaints());
                }
                return Ok(exit_code(status));
            }
        }
    };
    let kept = coordinator.finish_save(&mut program.0).and_then(|()| saves.keep_draft());
    if let Err(error) = kept {
        eprint!("{}", coordinator.complaints());
        eprintln!(
            "flux-killbot: the program was not saved, and any earlier save stands: {error:#}"
        );
        // As if it had died of the signal, so that its work counts as lost.
        return Ok(ExitCode::from(128 + warning as u8));
    }
    Ok(ExitCode::from(SAVED))
}

/// Flux knows nothing of its process group, and would leave that running.
struct Program(Child);

impl Drop for Program {
    fn drop(&mut self) {
        process::kill_group(self.0.id());
    }
}

fn start(
    args: &Args,
    saves: &Saves,
    coordinator: &Coordinator,
    signals: &Signals,
) -> Result<Program> {
    let mut command = match saves.latest()? {
        Some(images) => {
            ensure!(!images.is_empty(), "the last save has lost its files");
            for image in &images {
                saves.lend_files_to_draft(image).context("cannot copy the last save's files")?;
            }
            let mut command = coordinator.client("dmtcp_restart");
            command.args(["--join-coordinator", "--ckptdir"]).arg(saves.draft()).args(images);
            command
        }
        None => {
            let mut command = coordinator.client("dmtcp_launch");
            // Compression would take longer than many a grace.
            command.args(["--join-coordinator", "--no-gzip", "--ckptdir"]).arg(saves.draft());
            command.args(&args.command);
            command
        }
    };
    // Such as PMI's socket: what is at its other end cannot be saved.
    for entry in fs::read_dir("/proc/self/fd")? {
        let number = entry?.file_name().to_str().and_then(|name| name.parse().ok());
        number
            .filter(|&it| it > libc::STDERR_FILENO)
            .into_iter()
            .for_each(process::keep_from_children);
    }
    // Flux signals our group, and the program must not get the warning.
    signals.unblock_in(command.process_group(0));
    let name = command.get_program().display().to_string();
    command.spawn().map(Program).with_context(|| format!("cannot run {name}"))
}

/// Returns false if the program has ended first.
fn begin_save(coordinator: &Coordinator, program: &mut Child) -> Result<bool> {
    while program.try_wait()?.is_none() {
        if coordinator.ask_to_save()? {
            return Ok(true);
        }
        thread::sleep(ASK_AGAIN_AFTER);
    }
    Ok(false)
}
