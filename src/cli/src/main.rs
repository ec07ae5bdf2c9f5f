//! `flux killbot`.

#![deny(unsafe_code)]

mod check;
mod checkpoint;
#[allow(unsafe_code)]
mod ffi;
mod flux;
mod follow;
mod keep;
mod life;
mod list;
mod log;
mod lost;
mod man;
mod orders;
mod output;
mod overrides;
mod pause;
mod plan;
mod report;
mod sim;
mod snapshot;
mod status;
mod why;
mod words;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::error::ErrorKind;
use clap::{CommandFactory, Parser, Subcommand};
use killbot_sim::text::printable;

/// See, steer and simulate job preemption
///
/// The killbot jobtap plugin ends the cheapest set of preemptible jobs that lets a waiting job
/// start. Submit a job with --preemptible[=DURATION] to let it be preempted once it has run for
/// DURATION.
///
/// Guests may use status, list, why, log, lost, wait, cancel, restarts, checkpoint, once and resumable, for their own
/// jobs. The exit status is 0 on success, 1 on failure and 2 for a bad command line.
#[derive(Parser)]
#[command(name = "flux-killbot", bin_name = "flux killbot", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Show the settings, the queues, the shares, and what is being preempted
    ///
    /// A job is WAITING if the scheduler has it and it is neither held nor standby, and PRESSING
    /// once it has waited for kill-after. PREEMPTIBLE-NOW, SOON and LATER give the running jobs that
    /// are preemptible now, within an hour and after that. Counters start at the plugin's load.
    Status(status::Args),
    /// Say whether the instance, or a configuration, is set up safely
    ///
    /// It checks versions, the scheduler, the order of plugins, the settings, who may use each tier,
    /// the parts that are installed, and the grace and plan-timeout against recent jobs. The plugin
    /// need not be loaded. Each finding has its remedy. The exit status is 1 if there is a problem,
    /// and 0 if there are only notes.
    ///
    /// With a PATH it needs no instance. Without one it is for the instance owner only.
    Check(check::Args),
    /// Show what would be preempted now, for whom and at what cost
    ///
    /// The plugin's engine runs on a copy of its state, as if it were not paused and had no plan
    /// under way. No job is touched.
    ///
    /// Given a request, such as -N64 -q batch, it shows what that job would cost if it were the
    /// only one waiting. For the instance owner only.
    Plan(Box<plan::Args>),
    /// Say why a job waits, who displaced it, or when it can be preempted
    ///
    /// The answer includes the job's warnings, reprieves and requeues. Of another user's job a
    /// guest learns only what flux jobs shows.
    Why(why::Args),
    /// List running jobs that are or will be preemptible
    ///
    /// UNSAVED is the run time since a job started or last reported a checkpoint. Guests see their
    /// own jobs.
    List(list::Args),
    /// Wait for jobs through all their requeues, and exit with the highest final status
    ///
    /// A job's status is its exit code, or 128 plus the signal that ended it. It is 1 for a job that
    /// never ran, and for one that exited with 0 but was preempted and not requeued. Standard error
    /// gets the jobs that failed, a count at the end and, on a terminal, a progress bar.
    Wait(follow::Jobs),
    /// Cancel whichever runs now stand for jobs that may have been requeued
    ///
    /// A requeue that is still to be made is given up; flux cancel cannot see those.
    Cancel(follow::Jobs),
    /// Print how often a job has been requeued
    Restarts(follow::Restarts),
    /// Preempt these jobs, with their warning, grace and requeue
    ///
    /// It fails if any job is spared, and while the plugin is paused or in a dry run. For the instance owner only.
    Preempt(orders::Preempt),
    /// Preempt the jobs on these nodes, as late as the time allows
    ///
    /// Each job is ended exec.kill-timeout before TIME, and warned a grace before that. Jobs that it
    /// cannot end are listed. It keeps no job from starting there: drain the nodes first. For the
    /// instance owner only.
    Clear(orders::clear::Args),
    /// Keep a job from being preempted
    ///
    /// A warning is taken back, and so is an order to preempt it. The protection lasts through reloads
    /// and restarts, but not through a requeue. For the instance owner only.
    Protect(orders::Protect),
    /// End a job's protection
    ///
    /// For the instance owner only.
    Unprotect(orders::Unprotect),
    /// Stop preempting, and undo every warning and hold
    ///
    /// Orders from preempt and clear stand, and go on at resume with their whole grace. The pause lasts through a reload of the plugin and a restart of the instance. For the
    /// instance owner only.
    Pause,
    /// Preempt again after a pause
    ///
    /// For the instance owner only.
    Resume,
    /// Show the record of decisions and what came of them
    ///
    /// The record includes dry runs, survives a restart, and can be read with the plugin removed.
    /// Its oldest part is dropped to keep within log-size. A guest sees what is about the guest's own
    /// jobs, and only while the plugin is loaded.
    Log(log::Args),
    /// Sum up the record, and analyse how facilities share nodes
    ///
    /// It begins with the work that standby jobs finished or saved, beside what they lost.
    ///
    /// KILLED counts a group's jobs that were preempted, and CAUSED the kills made for its jobs. A
    /// kill is DIVERTED if its preemptor did not start at once, and also FUTILE if no normal job
    /// took the victim's nodes. It is NEEDLESS if none took them and the preemptor started
    /// elsewhere, and UNKNOWN if it has no verdict. FINISHED counts warned jobs that ran to their
    /// end, which are no kills. DRY-RUN counts the jobs that a dry run chose, each once.
    /// CAUSED-FUTILE counts the futile kills made for a group's jobs. BY-ORDER counts the jobs that an
    /// operator preempted, whose lost work is in LOST-CORE-H too.
    ///
    /// Banks are read as facility:repo. A facility's fragmentation in a queue is the share of its
    /// nodes that hold several of its banks: low under 0.1, moderate up to 0.3, and high above.
    /// For the instance owner only.
    Report(report::Args),
    /// Export the time that preempted jobs have lost, by job, user or bank
    ///
    /// Lost time is a job's run time since it started or last reported a checkpoint. A job that
    /// saved on its warning has lost only the time since then, and has kept the rest. It comes from the
    /// record, and so goes back as far as log-size allows. Guests see their own jobs.
    Lost(lost::Args),
    /// Report that a job has just saved its state
    ///
    /// The work that the job would lose counts from now, which makes it cheaper to preempt.
    Checkpoint(flux::Subject),
    /// Run a command, unless it has succeeded in an earlier run of this job
    ///
    /// With it, an ensemble skips its finished members after a requeue. A command has succeeded if
    /// all its tasks exited with 0 and got no signal. The exit status is the command's, or 0 if it is
    /// skipped.
    Once(keep::Args),
    /// Run a command under DMTCP, save it when the job is warned, and resume it after the requeue
    ///
    /// It saves on any signal. The exit status is 75 after a
    /// save, 128 plus the signal after one that failed, and otherwise the command's. One that has
    /// succeeded is skipped, as by once. DMTCP cannot save a program that uses a GPU, most MPI
    /// libraries, or a connection to another program.
    Resumable(keep::Args),
    /// Replay a job history and show what preemption would do
    Sim(Box<sim::Args>),
    /// Write the man pages into a directory
    #[command(hide = true)]
    GenerateMan { directory: PathBuf },
}

fn main() -> ExitCode {
    let command = match Cli::try_parse() {
        Ok(cli) => cli.command,
        Err(error) => return refuse(&error),
    };
    run(command).unwrap_or_else(|error| {
        output::complain(&format!("{error:#}"));
        ExitCode::FAILURE
    })
}

fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Status(args) => status::run(&args),
        Command::Check(args) => return check::run(&args),
        Command::Plan(args) => plan::run(&args),
        Command::Why(args) => why::run(&args),
        Command::List(args) => list::run(&args),
        Command::Wait(args) => return follow::wait(&args),
        Command::Cancel(args) => return follow::cancel(&args),
        Command::Restarts(args) => follow::restarts(&args),
        Command::Preempt(args) => orders::preempt(&args),
        Command::Clear(args) => orders::clear::run(&args),
        Command::Protect(args) => orders::protect(&args),
        Command::Unprotect(args) => orders::unprotect(&args),
        Command::Pause => pause::run(true),
        Command::Resume => pause::run(false),
        Command::Log(args) => log::run(&args),
        Command::Report(args) => report::run(&args),
        Command::Lost(args) => lost::run(&args),
        Command::Checkpoint(args) => checkpoint::run(&args),
        Command::Once(args) => return keep::once::run(&args),
        Command::Resumable(args) => return keep::resumable::run(&args),
        Command::Sim(args) => sim::run(*args),
        Command::GenerateMan { directory } => man::generate(Cli::command(), &directory),
    }
    .map(|()| ExitCode::SUCCESS)
}

/// Prints help as clap does, and a mistake in the command line as one line.
fn refuse(error: &clap::Error) -> ExitCode {
    if !error.use_stderr() || error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand {
        error.exit();
    }
    let text = error.to_string();
    let paragraphs = text.trim_start_matches("error: ").split("\n\n");
    let cause: Vec<_> = paragraphs
        .take_while(|text| !text.starts_with("Usage:") && !text.starts_with("For more"))
        .map(|text| text.lines().map(str::trim).collect::<Vec<_>>().join(" "))
        .collect();
    eprintln!("flux-killbot: {}; see --help", printable(&cause.join("; ")));
    ExitCode::from(2)
}

#[test]
fn the_command_line_is_consistent() {
    Cli::command().debug_assert();
}
