//! The longest that one call holds the job manager's thread.

use crate::centre::{self, LARGE, NODE, NOW, Running, WAITER, whole_nodes};
use crate::report;
use crate::stopwatch::{least, timed};
use killbot_engine::model::request::Shape;
use killbot_engine::model::resources::Amount;
use killbot_engine::search::Cheapest;
use killbot_engine::settings::{Handler, Order, Scope};
use killbot_engine::{Engine, JobFacts, JobId, Policy, Settings, State, Survey};

const TARGET_MS: f64 = 10.0;
const BACKLOG: u64 = 10_000;

fn judge(what: &str, time: f64) {
    report(what, &format!("{time:.2} ms / {TARGET_MS} ms"), time / TARGET_MS, 1.0);
}

/// With a standby backlog ahead of the waiting jobs.
fn pressed(jobs: &[Running], settings: &Settings, shapes: &[Shape]) -> Engine {
    let mut engine = centre::engine(LARGE, jobs, Cheapest);
    engine.set_settings(NOW, settings.clone());
    for id in WAITER.0 - BACKLOG..WAITER.0 {
        centre::submit(&mut engine, NOW, centre::facts(JobId(id), whole_nodes(1), true));
    }
    for (&shape, id) in shapes.iter().zip(WAITER.0..) {
        let facts = JobFacts { time_limit: Some(600.0), ..centre::facts(JobId(id), shape, false) };
        centre::submit(&mut engine, NOW, facts);
    }
    engine
}

pub fn run() {
    let jobs = centre::running_jobs(LARGE, 0);
    let (usual, [one, slot, quarter]) = (centre::settings(), centre::requests(LARGE).map(|r| r.1));
    let (first_come, backfill) = (Policy::FirstCome, Policy::Backfill);
    let cores = Shape::Slots { count: LARGE / 4 * NODE.cores, each: Amount::new(1, 0) };
    let cases = [
        ("one node", usual.clone(), first_come, vec![one]),
        ("a GPU slot", usual.clone(), first_come, vec![slot]),
        ("a quarter of the nodes", usual.clone(), first_come, vec![quarter]),
        ("the same, holding the backlog", usual.clone(), backfill, vec![quarter]),
        ("a quarter of the cores", usual.clone(), first_come, vec![cores]),
        ("30 jobs at once", usual.clone(), backfill, [one, slot].repeat(15)),
        ("passing a blocked job", usual.clone(), backfill, vec![whole_nodes(LARGE), one]),
        (
            "order=priority",
            Settings { order: Order::Priority, ..usual.clone() },
            first_come,
            vec![one],
        ),
        (
            "scope=facility",
            Settings { scope: Scope::Facility, ..usual.clone() },
            first_come,
            vec![one],
        ),
        ("patience=1h", Settings { patience: 3600.0, ..usual.clone() }, first_come, vec![one]),
        (
            "handler=overkill",
            Settings { handler: Handler::Overkill, ..usual.clone() },
            first_come,
            vec![one],
        ),
        (
            "the same, with a grace",
            Settings { handler: Handler::Overkill, grace: 60.0, ..usual.clone() },
            first_come,
            vec![one],
        ),
    ];
    for (name, settings, policy, shapes) in cases {
        let mut survey = Survey::default();
        survey.scheduler.policy = policy;
        let [longest] = least(5, || {
            let mut engine = pressed(&jobs, &settings, &shapes);
            let mut calls = centre::poll_dry(&mut engine, NOW, &survey).calls;
            // Its plan falls when the first waiting job is cancelled.
            calls.push(timed(|| engine.handle_state(NOW, WAITER, State::Inactive)).1);
            calls.extend(centre::poll_dry(&mut engine, NOW + 1.0, &survey).calls);
            [calls.into_iter().fold(0.0, f64::max)]
        });
        judge(name, longest);
    }

    // A job with no room gets an estimate, which is the dearest answer.
    let mut engine = pressed(&jobs, &usual, &[whole_nodes(LARGE)]);
    centre::poll_dry(&mut engine, NOW, &Survey::default());
    let times = least(5, || {
        [
            timed(|| engine.status(NOW, None)).1,
            timed(|| engine.list(NOW, None, None)).1,
            timed(|| engine.why(NOW, WAITER)).1,
        ]
    });
    ["status", "list", "why"].into_iter().zip(times).for_each(|(name, time)| judge(name, time));
}
