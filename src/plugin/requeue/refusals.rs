// SPDX-License-Identifier: LGPL-3.0-only

//! Tells the refusals that pass from those that are final. Flux and flux-accounting give only words.

use std::io::{self, ErrorKind};

/// A disabled queue, a limit on a user's jobs, and a database that has yet to be loaded. An account
/// that was deleted is "disabled" too, so that word alone will not do.
const PASSING: [&str; 6] = [
    " is disabled: ",
    " is currently disabled",
    "max active jobs",
    "max-active-jobs limit",
    "max-run-jobs limit",
    "still waiting on flux-accounting data",
];
const OF_THE_ACCOUNT: [&str; 2] = ["user/bank entry has been disabled", "cannot find user/bank"];

pub fn will_pass(refusal: &io::Error) -> bool {
    // A service that is not there yet, or no longer.
    matches!(refusal.kind(), ErrorKind::Unsupported | ErrorKind::WouldBlock)
        || says(refusal, &PASSING)
}

/// Whether it would be the same in any queue.
pub fn is_of_the_account(refusal: &io::Error) -> bool {
    says(refusal, &OF_THE_ACCOUNT)
}

fn says(refusal: &io::Error, phrases: &[&str]) -> bool {
    let text = refusal.to_string();
    phrases.iter().any(|phrase| text.contains(phrase))
}

#[test]
fn a_disabled_queue_passes_and_a_disabled_account_does_not() {
    let verdicts = [
        "job submission to batch is disabled: upgrade",
        "user has max active jobs",
        "user/bank entry has been disabled from flux-accounting DB",
        "Invalid queue 'disabled' specified",
    ]
    .map(io::Error::other)
    .map(|refusal| (will_pass(&refusal), is_of_the_account(&refusal)));
    assert_eq!(verdicts, [(true, false), (true, false), (false, true), (false, false)]);
}
