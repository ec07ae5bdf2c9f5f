// SPDX-License-Identifier: LGPL-3.0-only

//! With `KILLBOT_TRACE` set, one short line for each event and action, by true time.

use super::checks::Violation;
use super::cluster::{Ranks, each_rank, ranks_of};
use super::job::{Job, Phase};
use super::script::{Setup, Strike};
use super::world::{DAWN, World};
use killbot_engine::model::request::Shape;
use killbot_engine::record::Event;
use killbot_engine::{Action, Settings};
use std::sync::LazyLock;

static IS_ON: LazyLock<bool> = LazyLock::new(|| std::env::var_os("KILLBOT_TRACE").is_some());

pub fn line(world: &World, text: impl FnOnce() -> String) {
    if *IS_ON {
        println!("{:8.3} {}", world.time - DAWN, text());
    }
}

/// As an idset.
fn ranks(ranks: Ranks) -> String {
    let ranks: Vec<u32> = each_rank(ranks).collect();
    let runs = ranks.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    format!("[{}]", runs.collect::<Vec<_>>().join(","))
}

fn settings(settings: &Settings) -> String {
    let (mut shown, usual) = (settings.as_arguments(), Settings::default().as_arguments());
    shown.retain(|pair| !usual.contains(pair));
    shown.join(" ")
}

pub fn setup(world: &World, seed: u64, setup: &Setup) {
    let Setup { size, cluster, scheduler, accounting, is_flaky, .. } = setup;
    line(world, || format!("{size:?} seed {seed}: {scheduler:?}"));
    line(world, || {
        let nodes = cluster.capacities.chunk_by(|a, b| a == b);
        let nodes = nodes.map(|run| format!("{}x{}c{}g", run.len(), run[0].cores, run[0].gpus));
        let queues = cluster.queues.iter();
        let queues = queues.map(|q| {
            let tier = q.tier.map(|tier| format!("/tier={tier}")).unwrap_or_default();
            let share = q.share.map(|share| format!("/share={share}")).unwrap_or_default();
            format!("{:?}{}{tier}{share}", q.name, ranks(q.ranks & cluster.ranks()))
        });
        let banks = cluster.bank_shares.iter().map(|(bank, share)| format!("{bank}/share={share}"));
        nodes.chain(queues).chain(banks).collect::<Vec<_>>().join(" ")
    });
    line(world, || {
        let (whole, housekeeping) = (cluster.whole_nodes, cluster.has_housekeeping);
        let limits = accounting.limits;
        format!("whole-nodes={whole} housekeeping={housekeeping} flaky={is_flaky} {limits:?}")
    });
    line(world, || settings(&setup.settings));
}

pub fn request(world: &World, what: &str, job: &Job) {
    line(world, || {
        let (shape, facts) = (job.demand.shape, &job.facts);
        let unit = match shape {
            Shape::Slots { .. } => "slots",
            Shape::Nodes { exclusive: true, .. } => "whole",
            Shape::Nodes { .. } => "nodes",
        };
        let (count, cores, gpus) = (shape.count(), shape.each().cores, shape.each().gpus);
        let (id, allowed, limit) = (job.id().0, ranks(job.demand.allowed), job.time_limit());
        let (class, priority, queue, bank) = (facts.class, job.priority, &facts.queue, &facts.bank);
        format!(
            "j{id} {what} {count} {unit} {cores}c{gpus}g {queue}{allowed} class {class} \
             priority {priority} limit {limit:.0} {bank}{}",
            if job.is_unmodelled { " unmodelled" } else { "" }
        )
    });
}

pub fn phase(world: &World, job: &Job) {
    let id = job.id().0;
    match job.phase {
        Phase::Depend if !job.over_limit => {}
        Phase::Sched => line(world, || format!("j{id} Sched at {}", job.priority)),
        phase => line(world, || format!("j{id} {phase:?} {}", ranks(ranks_of(&job.shares)))),
    }
}

pub fn action(world: &World, action: &Action) {
    if matches!(action, Action::Yield) {
        return;
    }
    line(world, || {
        let text = match action {
            Action::Survey(query) => format!("survey {}", query.ticket),
            Action::SetPriority { job, priority } => {
                format!("priority j{} {priority} (own {})", job.0, world.job(*job).own_priority)
            }
            Action::Nudge { job, .. } => format!("nudge j{}", job.0),
            Action::Warn { job, warning, .. } => {
                let grace = warning.deadline - world.clock();
                format!("warn j{} for j{}, {grace:.1} s", job.0, warning.waiter.0)
            }
            Action::Reprieve { job, waiter } => format!("reprieve j{} for j{}", job.0, waiter.0),
            Action::End { job, waiter } => format!("end j{} for j{}", job.0, waiter.0),
            Action::Steer { job, avoid } => format!("steer j{} off [{avoid}]", job.0),
            Action::Cut { job, limit } => format!("cut j{} to {limit}", job.0),
            Action::Unsteer { job } => format!("unsteer j{}", job.0),
            Action::Explain { job, reason } => {
                format!("explain j{}: {}", job.0, reason.as_deref().unwrap_or("-"))
            }
            Action::Gate { job, .. } => format!("gate j{}", job.0),
            Action::Ungate { job, .. } => format!("ungate j{}", job.0),
            Action::Record(record) => match &record.event {
                Event::Decision { id, victims, .. } => {
                    let victims: Vec<u64> = victims.iter().map(|v| v.party.job.0).collect();
                    format!("decision for j{}: {victims:?}", id.waiter.0)
                }
                Event::Outcome { id, outcome } => format!("plan for j{} {outcome:?}", id.waiter.0),
                _ => "record".into(),
            },
            other => format!("{other:?}"),
        };
        format!("  > {text}")
    });
}

pub fn strike(world: &World, strike: &Strike) {
    line(world, || {
        let text = match strike {
            Strike::Unload { crashes, .. } => (if *crashes { "crash" } else { "unload" }).into(),
            Strike::Drain(nodes) => format!("down {}", ranks(world.cluster.down ^ nodes)),
            Strike::StopQueue(queue) => {
                let queue = &world.cluster.queues[*queue];
                format!("{} {:?}", if queue.is_stopped { "start" } else { "stop" }, queue.name)
            }
            Strike::SetClockBack(seconds) => format!("clock back {seconds:.1} s"),
            Strike::Stall(seconds) => format!("stall {seconds:.1} s"),
            Strike::Pause(paused) => (if *paused { "pause" } else { "resume" }).into(),
            Strike::Configure(new) => settings(new),
            Strike::Reprioritize(job, priority) => format!("j{} own priority {priority}", job.0),
            Strike::Move(job, _) => format!("move j{}", job.0),
            Strike::Checkpoint(job) => format!("checkpoint j{}", job.0),
            Strike::Order { job, delay, force } => {
                format!("order j{} in {delay} s, force={force}", job.0)
            }
            Strike::Cancel(job) => format!("cancel j{}", job.0),
        };
        format!("! {text}")
    });
}

/// With every job that is then waiting or placed.
pub fn violation(world: &World, Violation { rule, job }: Violation) {
    if !*IS_ON {
        return;
    }
    for job in world.jobs() {
        let state = match job.phase {
            Phase::Sched => format!("own {} off {}", job.own_priority, ranks(job.avoids)),
            phase => format!(
                "{phase:?} {} for {:.0}",
                ranks(ranks_of(&job.shares)),
                job.expires() - world.time
            ),
        };
        request(world, &format!("= {state}:"), job);
    }
    line(world, || {
        format!("= down {} {}", ranks(world.cluster.down), settings(&world.plugin.settings))
    });
    line(world, || format!("BROKEN {rule:?}{}", job.map_or("".into(), |id| format!(" j{}", id.0))));
}
