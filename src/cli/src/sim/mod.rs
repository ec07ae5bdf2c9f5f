//! `flux killbot sim`.

use std::path::PathBuf;

/// What to replay.
#[derive(clap::Args)]
pub struct Args {
    /// Job history to replay, or - for standard input
    trace: PathBuf,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    anyhow::bail!(
        "cannot replay {:?}: this build has no trace readers",
        args.trace
    )
}
