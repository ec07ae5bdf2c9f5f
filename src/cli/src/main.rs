//! `flux killbot`.

#![forbid(unsafe_code)]

mod sim;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// See, steer and simulate job preemption.
#[derive(Parser)]
#[command(name = "flux-killbot", bin_name = "flux killbot", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Replay a job history and show what preemption would do
    Sim(Box<sim::Args>),
}

fn main() -> ExitCode {
    let result = match Cli::parse().command {
        Command::Sim(args) => sim::run(*args),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("flux-killbot: {error:#}");
            ExitCode::FAILURE
        }
    }
}
