//! A full cluster with about six jobs a node, and the requests put to it.

use crate::stopwatch::timed;
use fastrand::Rng;
use killbot_engine::model::request::{Request, Shape};
use killbot_engine::model::resources::{Amount, NodeAmount};
use killbot_engine::search::{Chooser, Problem};
use killbot_engine::{
    Action, Allocation, Engine, Inventory, JobFacts, JobId, LimitSurvey, Settings, State, Survey,
};

pub const NODE: Amount = Amount::new(64, 4);
pub const LARGE: u32 = 16_384;
/// Jobs have started at any time in the last day.
pub const NOW: f64 = 86_400.0;
pub const WAITER: JobId = JobId(1 << 40);

pub fn whole_nodes(count: u32) -> Shape {
    Shape::Nodes { count, each: Amount::new(1, 0), exclusive: true }
}

pub fn requests(nodes: u32) -> [(&'static str, Shape); 3] {
    [
        ("one node", whole_nodes(1)),
        ("a GPU slot", Shape::Slots { count: 1, each: Amount::new(16, 1) }),
        ("a quarter of the nodes", whole_nodes(nodes / 4)),
    ]
}

pub struct Running {
    pub started: f64,
    pub standby: bool,
    pub shares: Vec<NodeAmount>,
}

/// In order of start. A quarter of the nodes run whole-node jobs, and the rest eight jobs each
/// on average, of which a few span two nodes. Nine jobs in ten are standby.
pub fn running_jobs(nodes: u32, seed: u64) -> Vec<Running> {
    with_spanning_share(nodes, seed, 1.0 / 32.0)
}

/// As [`running_jobs`], where this share of the pieces of shared nodes belong to a job that has
/// a piece of a nearby node too.
pub fn with_spanning_share(nodes: u32, seed: u64, spanning: f64) -> Vec<Running> {
    let mut rng = Rng::with_seed(seed);
    let mut jobs: Vec<Vec<NodeAmount>> = Vec::new();
    let mut rank = 0;
    while rank < nodes / 4 {
        let ranks = rank..(rank + (1 << rng.u32(..6))).min(nodes / 4);
        rank = ranks.end;
        jobs.push(ranks.map(|rank| NodeAmount { rank, amount: NODE }).collect());
    }
    let first_shared = jobs.len();
    for rank in rank..nodes {
        let (mut free, first) = (NODE, jobs.len());
        while free.cores > 0 {
            let cores = rng.choice([1, 2, 4, 4, 8, 8, 12, 16, 16]).unwrap().min(free.cores);
            let gpus = if cores == free.cores { free.gpus } else { rng.u32(..2).min(free.gpus) };
            let share = NodeAmount { rank, amount: Amount::new(cores, gpus) };
            free -= share.amount;
            let neighbour = jobs[first_shared..first].iter_mut().rev().nth(rng.usize(..16));
            let elsewhere = |job: &&mut Vec<NodeAmount>| job.iter().all(|share| share.rank != rank);
            match neighbour.filter(elsewhere).filter(|_| rng.f64() < spanning) {
                Some(job) => job.push(share),
                None => jobs.push(vec![share]),
            }
        }
    }
    let job = |shares| Running { started: rng.f64() * NOW, standby: rng.u8(..10) > 0, shares };
    let mut jobs: Vec<Running> = jobs.into_iter().map(job).collect();
    jobs.sort_by(|a, b| a.started.total_cmp(&b.started));
    jobs
}

/// Every job has its own copy of everything, which is the worst case for the plugin.
pub fn facts(id: JobId, shape: Shape, standby: bool) -> JobFacts {
    JobFacts {
        queue: "batch".into(),
        bank: format!("facility{}:repo{}", id.0 % 10, id.0 % 100).into(),
        class: if standby { 0.0 } else { f64::INFINITY },
        time_limit: Some(2.0 * NOW),
        ..JobFacts::new(id, Request::new(shape))
    }
}

pub fn submit(engine: &mut Engine, now: f64, facts: JobFacts) {
    let id = facts.id;
    engine.handle_job(now, facts);
    engine.handle_state(now, id, State::Depend);
    engine.handle_state(now, id, State::Priority);
    engine.handle_state(now, id, State::Sched { priority: 16, expedited: false });
}

pub fn start(engine: &mut Engine, id: JobId, job: &Running) {
    let shape = Shape::Slots { count: job.shares.len() as u32, each: job.shares[0].amount };
    submit(engine, job.started, facts(id, shape, job.standby));
    let expires = Some(job.started + 2.0 * NOW);
    let allocation = Allocation { shares: job.shares.clone(), expires, priority: 16 };
    engine.handle_state(job.started, id, State::Run(allocation));
}

pub fn settings() -> Settings {
    Settings { kill_after: 0.0, ..Settings::default() }
}

pub fn engine(nodes: u32, jobs: &[Running], chooser: impl Chooser + 'static) -> Engine {
    let mut engine = Engine::with_chooser(settings(), Box::new(chooser));
    engine.set_inventory(Inventory::uniform(nodes, NODE));
    jobs.iter().zip(0..).for_each(|(job, id)| start(&mut engine, JobId(id), job));
    engine
}

pub fn pose(engine: &mut Engine, shape: Shape) -> Problem {
    engine.handle_job(NOW, facts(WAITER, shape, false));
    engine.problem_for(NOW, WAITER).unwrap()
}

/// What it took to poll an engine dry, in milliseconds.
#[derive(Default)]
pub struct Polled {
    /// Up to the first job ended.
    pub to_decide: f64,
    /// Each call, in order.
    pub calls: Vec<f64>,
    pub ended: usize,
}

pub fn poll_dry(engine: &mut Engine, now: f64, survey: &Survey) -> Polled {
    let mut polled = Polled::default();
    loop {
        let (action, mut time) = timed(|| engine.poll_action(now));
        if let Some(Action::Survey(query)) = &action {
            let answer = Ok((survey.clone(), LimitSurvey::default()));
            time += timed(|| engine.handle_survey(now, query.ticket, answer)).1;
        }
        polled.calls.push(time);
        polled.to_decide += if polled.ended == 0 { time } else { 0.0 };
        match action {
            Some(Action::End { .. }) => polled.ended += 1,
            Some(_) => {}
            None => return polled,
        }
    }
}
