//! `flux killbot`.

#![forbid(unsafe_code)]

mod checkpoint;
mod flux;
mod list;
mod log;
mod man;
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
/// Guests may use status, list, why and checkpoint, for their own jobs. The exit status is 0 on
/// success, 1 on failure and 2 for a bad command line.
#[derive(Parser)]
#[command(name = "flux-killbot", bin_name = "flux killbot", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Show settings, pressure by queue, plans under way and counters
    ///
    /// A job is WAITING if the scheduler has it and it is neither held nor standby, and PRESSING
    /// once it has waited for kill-after. PREEMPTIBLE-NOW, SOON and LATER give the running jobs that
    /// are preemptible now, within an hour and after that. Counters start at the plugin's load.
    Status(status::Args),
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
    /// Stop preempting, and undo every warning and hold
    ///
    /// The pause lasts through a reload of the plugin and a restart of the instance. For the
    /// instance owner only.
    Pause,
    /// Preempt again after a pause
    ///
    /// For the instance owner only.
    Resume,
    /// Show the record of decisions and what came of them
    ///
    /// The record includes dry runs, survives a restart, and can be read with the plugin removed.
    /// Its oldest part is dropped to keep within log-size. For the instance owner only.
    Log(log::Args),
    /// Sum up the record, and analyse how facilities share nodes
    ///
    /// KILLED counts a group's jobs that were preempted, and CAUSED the kills made for its jobs. A
    /// kill is DIVERTED if its preemptor did not start at once, and also FUTILE if no normal job
    /// took the victim's nodes. It is NEEDLESS if none took them and the preemptor started
    /// elsewhere, and UNKNOWN if it has no verdict. FINISHED counts warned jobs that ran to their
    /// end, which are no kills. DRY-RUN counts the jobs that a dry run chose, each once.
    ///
    /// Banks are read as facility:repo. A facility's fragmentation in a queue is the share of its
    /// nodes that hold several of its banks: low under 0.1, moderate up to 0.3, and high above.
    /// For the instance owner only.
    Report(report::Args),
    /// Report that a job has just saved its state
    ///
    /// The work that the job would lose counts from now, which makes it cheaper to preempt.
    Checkpoint(checkpoint::Args),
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
    let result = match command {
        Command::Status(args) => status::run(&args),
        Command::Plan(args) => plan::run(&args),
        Command::Why(args) => why::run(&args),
        Command::List(args) => list::run(&args),
        Command::Pause => pause::run(true),
        Command::Resume => pause::run(false),
        Command::Log(args) => log::run(&args),
        Command::Report(args) => report::run(&args),
        Command::Checkpoint(args) => checkpoint::run(&args),
        Command::Sim(args) => sim::run(*args),
        Command::GenerateMan { directory } => man::generate(Cli::command(), &directory),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("flux-killbot: {}", printable(&format!("{error:#}")));
            ExitCode::FAILURE
        }
    }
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
