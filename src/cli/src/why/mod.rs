//! `flux killbot why`.

mod story;
pub mod verdict;

use anyhow::{Result, bail};
use killbot_engine::JobId;
use killbot_engine::record::HIDDEN;
use killbot_engine::view::{Latest, RunState, Why, WhyAnswer};
use killbot_sim::text::printable;
use serde::Serialize;
use serde_json::json;

use crate::flux::{Flux, Listing, Subject, unless_errno};
use crate::output::{print, print_json};
use story::Story;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    subject: Subject,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Explanation {
    job: JobId,
    /// Absent where the plugin would not say.
    #[serde(flatten)]
    answer: Option<WhyAnswer>,
    /// Absent for someone else's job.
    #[serde(flatten)]
    story: Option<Story>,
    text: Vec<String>,
}

pub fn run(args: &Args) -> Result<()> {
    let (flux, job) = args.subject.find()?;
    let answer = unless_errno(flux.ask::<WhyAnswer>("why", json!({"id": job})), &[libc::EPERM])?;
    let story = Story::read(&flux, job)?;
    let latest = flux.latest(&[job])?.pop().flatten().filter(|_| story.is_none());
    let active = answer.as_ref().filter(|answer| answer.why != Why::Gone);
    let state = match (active, story.as_ref().and_then(|story| story.ending(&flux))) {
        (_, Some(ending)) => ending,
        (Some(answer), None) => verdict::describe(&answer.why, answer.time, &|id| who(&flux, id)),
        // Its eventlog has yet to catch up.
        (None, None) if story.is_some() => "has ended.".into(),
        (None, None) => match (flux.listing(job)?, &latest) {
            (Some(listing), _) => as_listed(&listing),
            (None, Some(latest)) => purged(&flux, job, latest),
            (None, None) => bail!("there is no job {}; `flux jobs -a` lists yours", flux.id(job)),
        },
    };
    let mut text = vec![format!("{} {state}", flux.id(job))];
    text.extend(active.and_then(|it| Some(verdict::hold(it.hold?, it.time, &|id| who(&flux, id)))));
    text.extend(active.iter().flat_map(|answer| verdict::terms(answer, &|uid| flux.user(uid))));
    text.extend(story.iter().flat_map(|story| story.sequels(&flux)));
    if args.json {
        return print_json(Explanation { job, answer, story, text });
    }
    print(&text.iter().map(|line| printable(line) + "\n").collect::<String>())
}

/// A job's id, with its user and queue if `flux jobs` would show them.
fn who(flux: &Flux, job: JobId) -> String {
    if job == HIDDEN {
        return "another user's job".into();
    }
    let id = flux.id(job);
    match flux.listing(job) {
        Ok(Some(Listing { userid, queue, .. })) => {
            let queue = if queue.is_empty() { queue } else { format!(", queue {queue}") };
            format!("{id} (user {}{queue})", flux.user(userid))
        }
        _ => id,
    }
}

/// What the plugin remembers of a job that Flux does not.
fn purged(flux: &Flux, job: JobId, latest: &Latest) -> String {
    let run = if latest.job == job {
        "It".into()
    } else {
        format!("Its latest run, {},", flux.id(latest.job))
    };
    let state = match &latest.state {
        RunState::Active => "is active.".into(),
        RunState::Owed { obstacle: None } => "was preempted. It waits to be requeued.".into(),
        RunState::Owed { obstacle: Some(cause) } => {
            format!("was preempted. It waits to be requeued, which is tried again: {cause}")
        }
        RunState::Ended { no_requeue: Some(cause), .. } => {
            format!("could not be requeued: {cause}")
        }
        RunState::Ended { exit_code, .. } => format!("ended with status {exit_code}."),
    };
    format!("has been purged by Flux. {run} {state}")
}

/// A job's owner can write its memo and raise any exception, so these are quoted, not vouched for.
fn as_listed(job: &Listing) -> String {
    let state = match (job.preemption_note(), job.memo()) {
        (Some(note), _) => format!("ended with a preempt exception: \"{note}\""),
        _ if job.has_ended() => "has ended".into(),
        _ if job.is_running() => "is running".into(),
        (None, Some(memo)) => format!("is waiting, and its memo says: \"{memo}\""),
        (None, None) => "is waiting".into(),
    };
    format!("{state}. Only its owner can see more.")
}
