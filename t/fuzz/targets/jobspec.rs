//! Resources, constraints and attributes: whatever is accepted, the engine must plan for.

#![no_main]

use killbot_engine::model::attributes::{self, Wishes};
use killbot_engine::model::request::{Request, Shape};
use killbot_engine::model::resources::{Amount, NodeAmount};
use killbot_engine::{
    Action, Allocation, Engine, Inventory, JobFacts, JobId, Settings, State, Survey,
};
use serde_json::Value;

const NODES: u32 = 3;
const NODE: Amount = Amount::new(4, 2);

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    let Ok(job) = serde_json::from_slice::<Value>(text) else { return };
    if let Ok(class) = attributes::preemptible_after(&job["preemptible-after"]) {
        assert!(class >= 0.0);
    }
    if let Ok(wishes) = Wishes::parse(job.get("killbot"), job.get("signal")) {
        assert!(!matches!(wishes.signal, Some(0 | 9 | 19)));
    }
    if let Ok(request) = Request::parse(&job["resources"], job.get("constraints")) {
        let (count, each) = (request.shape.count(), request.shape.each());
        assert!(count > 0 && each != Amount::ZERO);
        let too_large = !NODE.times(NODES).covers(each.times(count));
        assert!(!(ends_a_job(request) && too_large));
    }
});

/// Puts the request to a cluster that is full of standby jobs.
fn ends_a_job(request: Request) -> bool {
    let mut engine = Engine::new(Settings { kill_after: 0.0, ..Settings::default() });
    engine.set_inventory(Inventory {
        hosts: (0..NODES).map(|rank| format!("n{rank}")).collect(),
        properties: [("fast".into(), (1..NODES).collect())].into(),
        ..Inventory::uniform(NODES, NODE)
    });
    let half = Amount::new(2, 1);
    for job in 0..2 * NODES {
        let id = JobId(job.into());
        let facts = JobFacts::new(id, Request::new(Shape::Slots { count: 1, each: half }));
        engine.handle_job(0.0, JobFacts { class: 0.0, ..facts });
        let shares = vec![NodeAmount { rank: job / 2, amount: half }];
        engine.handle_state(0.0, id, State::Run(Allocation { shares, ..Allocation::default() }));
    }
    let waiter = JobId(u64::MAX);
    engine.handle_job(1.0, JobFacts::new(waiter, request));
    engine.handle_state(1.0, waiter, State::Sched { priority: 16, expedited: false });
    while let Some(action) = engine.poll_action(1.0) {
        match action {
            Action::End { .. } => return true,
            Action::Survey(query) => {
                engine.handle_survey(
                    1.0,
                    query.ticket,
                    Ok((Survey::default(), Default::default())),
                );
            }
            _ => {}
        }
    }
    false
}
