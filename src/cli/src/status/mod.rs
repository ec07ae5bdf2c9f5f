//! `flux killbot status`.

mod prometheus;

use anyhow::Result;
use killbot_engine::Settings;
use killbot_engine::model::duration;
use killbot_engine::view::{Counters, Holding, PlanStep, Status};
use killbot_sim::text::amount;
use serde_json::{Value, json};

use crate::flux::Flux;
use crate::output::{Format, Tone, cells, print, print_json, print_sections};
use crate::words::{count, from_now};

#[derive(clap::Args)]
pub struct Args {
    /// Print Prometheus text
    #[arg(long, conflicts_with = "json")]
    prometheus: bool,
    #[command(flatten)]
    format: Format,
}

pub fn run(args: &Args) -> Result<()> {
    let (flux, format) = (Flux::connect()?, &args.format);
    let mut status: Status = flux.ask("status", json!({}))?;
    if format.json {
        return print_json(status);
    }
    if args.prometheus {
        // A queue with no job keeps its series.
        let named = flux.rpc::<Value>("config.get", &json!({}))?["queues"].take();
        let named = Vec::from_iter(named.as_object().into_iter().flatten().map(|it| &**it.0));
        for name in if named.is_empty() { vec![""] } else { named } {
            status.queues.entry(name.into()).or_default();
        }
        return print(&prometheus::render(&status));
    }
    print_sections([
        state(&status, format),
        settings(&status.settings, format),
        queues(&status, format),
        shares(&status, format),
        exempt(&status, &flux, format),
        plans(&status, &flux, format) + &holds(&status) + &caps(&status, format),
        owed_requeues(&status, &flux, format),
        status.counters.map(|totals| counters(totals, format)).unwrap_or_default(),
        status.counters.map(|totals| verdicts(totals, format)).unwrap_or_default(),
    ])
}

fn state(status: &Status, format: &Format) -> String {
    let mut text = match &status.trouble {
        _ if status.paused => format.line(Tone::Warning, "Preemption is paused."),
        Some(_) => String::new(),
        None if status.settings.dry_run => {
            format.line(Tone::Warning, "Preemption is in a dry run: it acts on no decision.")
        }
        None => format.line(Tone::Good, "Preemption is on."),
    };
    if let Some(trouble) = &status.trouble {
        text += &format.line(Tone::Bad, &format!("Nothing is being preempted: {trouble}"));
    }
    status
        .notices
        .iter()
        .for_each(|notice| text += &format.line(Tone::Warning, &format!("Note: {notice}.")));
    if status.own_jobs_only {
        text += "Only your own jobs are shown.\n";
    }
    text
}

/// In the form of load arguments.
fn settings(settings: &Settings, format: &Format) -> String {
    const WIDTH: usize = 79;
    let mut lines = vec![String::from("Settings:")];
    for pair in settings.as_arguments() {
        match lines.last_mut().filter(|line| line.len() + pair.len() < WIDTH) {
            Some(line) => *line += &format!(" {pair}"),
            None => lines.push(format!("  {pair}")),
        }
    }
    lines.iter().map(|line| format.line(Tone::Plain, line)).collect()
}

fn queues(status: &Status, format: &Format) -> String {
    if status.queues.is_empty() {
        return if status.own_jobs_only {
            "No job of yours is active.\n"
        } else {
            "No job is active.\n"
        }
        .into();
    }
    let holding = |Holding { jobs, cores, gpus }| match (jobs, gpus) {
        (0, _) => "0".into(),
        (_, 0) => format!("{jobs}({cores}c)"),
        _ => format!("{jobs}({cores}c,{gpus}g)"),
    };
    let has_tiers = status.queues.values().any(|queue| queue.tier.is_some());
    let rows = status.queues.iter().map(|(name, queue)| {
        let longest = duration::format(queue.longest_wait);
        let mut cells = cells![name, queue.waiting, queue.pressing, longest, queue.standby_waiting];
        cells.extend(
            [queue.preemptible_now, queue.preemptible_soon, queue.preemptible_later].map(holding),
        );
        cells.extend(has_tiers.then(|| queue.tier.map(|it| it.to_string()).unwrap_or_default()));
        (if queue.pressing > 0 { Tone::Warning } else { Tone::Plain }, cells)
    });
    let headings =
        "QUEUE >WAITING >PRESSING >LONGEST >STANDBY-WAITING >PREEMPTIBLE-NOW >SOON >LATER";
    format.table(&format!("{headings}{}", if has_tiers { " >TIER" } else { "" }), rows)
}

fn shares(status: &Status, format: &Format) -> String {
    if status.shares.is_empty() {
        return String::new();
    }
    let rows = status.shares.iter().map(|it| {
        let ((kind, name), percent) = (it.group.kind_and_name(), format!("{}%", it.percent));
        (Tone::Plain, cells![kind, name, percent, it.share, it.used, it.borrowed, it.entitled_jobs])
    });
    format.table("GROUP NAME >SHARE >CORES >USED >BORROWED >ENTITLED-JOBS", rows)
}

fn exempt(status: &Status, flux: &Flux, format: &Format) -> String {
    if status.exempt.is_empty() {
        return String::new();
    }
    let mut ids = Vec::from_iter(status.exempt.iter().map(|&job| flux.id(job)));
    let more = status.exempt_count - ids.len();
    ids.extend((more > 0).then(|| format!("and {more} more")));
    let text = format!(
        "{} started without the default or cap of the queue, and will stay so: {}",
        count(status.exempt_count, "running job"),
        ids.join(" ")
    );
    format.line(Tone::Warning, &text)
}

fn plans(status: &Status, flux: &Flux, format: &Format) -> String {
    let others = status
        .other_plans
        .filter(|&plans| plans > 0)
        .map(|plans| format!("Room is being made for {} of other users.\n", count(plans, "job")));
    let others = others.unwrap_or_default();
    if status.plans.is_empty() {
        return format!(
            "No room is being made{}.\n{others}",
            if status.own_jobs_only { " for your jobs" } else { "" }
        );
    }
    let now = status.time;
    let rows = status.plans.iter().map(|plan| {
        let step = match plan.step {
            PlanStep::Chosen => "waits for jobs ahead to start".into(),
            PlanStep::Warned { deadline } => format!("victims end {}", from_now(deadline, now)),
            PlanStep::Patient { until } => {
                format!("time limits make room {}", from_now(until, now))
            }
            PlanStep::Freeing => "waits for resources to come free".into(),
            PlanStep::DryRun => "dry run".into(),
        };
        let [age, left] = [now - plan.decided, plan.times_out - now].map(duration::format);
        (Tone::Plain, cells![flux.id(plan.waiter), plan.victims, age, left, step])
    });
    let mut text = format.table("PLAN-FOR >VICTIMS >AGE >TIMEOUT STEP", rows);
    if status.plan_count > status.plans.len() {
        text += &format!("and {} more\n", status.plan_count - status.plans.len());
    }
    text + &others
}

/// They can outlast the plans that they were for.
fn holds(status: &Status) -> String {
    let &Status { held, parked, gated, steered, orders, protected, followers, .. } = status;
    let cores = status.withheld_cores as usize;
    let once =
        if status.paused || status.settings.dry_run { ", once preemption is on again" } else { "" };
    let lines = [
        (held, format!("{} held, of which {parked} standby.\n", count(held, "job"))),
        (
            gated,
            format!("{} kept from a limit that is being freed for another.\n", count(gated, "job")),
        ),
        (cores, format!("{} idle because of holds.\n", count(cores, "core"))),
        (steered, format!("{} kept off nodes that another needs.\n", count(steered, "job"))),
        (
            orders,
            format!("{} to be preempted on an operator's order{once}.\n", count(orders, "job")),
        ),
        (protected, format!("{} protected.\n", count(protected, "job"))),
        (
            followers,
            format!(
                "{} waiting for the last run of a job that may be requeued.\n",
                count(followers, "job")
            ),
        ),
    ];
    lines.into_iter().filter(|line| line.0 > 0).map(|line| line.1).collect()
}

fn caps(status: &Status, format: &Format) -> String {
    let mut text = String::new();
    for (name, queue) in &status.queues {
        let place = if name.is_empty() { String::new() } else { format!(" in queue {name}") };
        for (cap, jobs) in queue.capped.by_setting().into_iter().filter(|it| it.1 > 0) {
            text += &format.line(
                Tone::Warning,
                &format!("The cap {cap} keeps {} waiting{place}.", count(jobs, "job")),
            );
        }
    }
    text
}

fn owed_requeues(status: &Status, flux: &Flux, format: &Format) -> String {
    if status.owed_requeue_count == 0 {
        return String::new();
    }
    let rows = status.owed_requeues.iter().map(|it| {
        (Tone::Plain, cells![flux.id(it.job), it.obstacle.as_deref().unwrap_or("its turn")])
    });
    format.line(
        Tone::Warning,
        &format!("{} waiting to be requeued.", count(status.owed_requeue_count, "job")),
    ) + &format.table("JOBID WAITS-FOR", rows)
}

fn counters(counters: Counters, format: &Format) -> String {
    let Counters { decisions, warnings, reprieves, kills, failed_kills, .. } = counters;
    let mut cells = cells![decisions, warnings, reprieves, kills, failed_kills];
    cells.extend(cells![counters.futile_plans, counters.timeouts]);
    cells.push(amount(counters.lost_core_hours));
    format.line(Tone::Heading, "Since the plugin was loaded:")
        + &format.table(
            ">DECISIONS >WARNINGS >REPRIEVES >KILLS >FAILED >FUTILE-PLANS >TIMEOUTS >LOST-CORE-H",
            [(Tone::Plain, cells)],
        )
}

fn verdicts(counters: Counters, format: &Format) -> String {
    const KEY: &str = "A kill is diverted if the waiting job did not start, as when another took the nodes,\n\
        and futile if no normal job took them. It is needless if the waiting job started on other nodes.\n";
    let Counters { futile_kills, needless_kills, diverted_kills, unjudged_kills, .. } = counters;
    let mut cells = cells![futile_kills, needless_kills, diverted_kills, unjudged_kills];
    cells.push(counters.finished_in_grace.to_string());
    format.table(
        ">FUTILE-KILLS >NEEDLESS >DIVERTED >UNJUDGED >FINISHED-IN-GRACE",
        [(Tone::Plain, cells)],
    ) + if futile_kills + needless_kills + diverted_kills > 0 { KEY } else { "" }
}
