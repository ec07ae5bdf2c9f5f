// SPDX-License-Identifier: LGPL-3.0-only

//! Coincidences of shares that random worlds seldom come upon.

use crate::rig::{Rig, bound, job, queued};
use killbot_engine::{Action, JobId, State};
use serde_json::{Value, json};

const NEVER: f64 = f64::INFINITY;

fn rig(nodes: u32, mut arguments: Value) -> Rig {
    arguments["queues"] = json!({"a": {"share": 40}, "b": {"share": 60}, "low": {"tier": -1}});
    Rig::with(nodes, arguments)
}

/// One after another, from rank 0 on.
fn fill(rig: &mut Rig, jobs: &[(u64, &str, u32)]) {
    let mut next = 0;
    for &(id, queue, nodes) in jobs {
        rig.run_on(queued(queue, job(id, nodes, 0.0)), next..next + nodes);
        next += nodes;
        rig.run_for(1.0);
    }
}

#[test]
fn victims_are_ended_from_the_end_of_the_line_so_that_each_is_still_borrowed() {
    // Once job 2 had gone, job 3 would be within the share of four nodes.
    let mut rig = rig(10, json!({}));
    fill(&mut rig, &[(1, "a", 3), (2, "a", 2), (3, "a", 1), (4, "b", 3)]);
    rig.submit(queued("b", job(9, 3, NEVER)), 16);
    rig.run_on(queued("other", job(5, 1, NEVER)), 9..10);
    let mut ended = Vec::new();
    while rig.now < 10.0 {
        if !rig.poll() {
            rig.now += 0.1;
        } else if let Some(Action::End { job, .. }) = rig.actions.pop() {
            ended.push(job.0);
            rig.enter(job.0, State::Cleanup { allocation: None });
        }
    }
    assert_eq!(ended, [3, 2]);
}

#[test]
fn a_warned_job_that_comes_within_its_share_is_reprieved_before_its_deadline() {
    let mut rig = rig(5, json!({"grace": 600}));
    fill(&mut rig, &[(1, "a", 1), (2, "a", 1), (3, "a", 1)]);
    rig.run_on(queued("other", job(4, 2, NEVER)), 3..5);
    rig.submit(bound("2", queued("b", job(9, 1, NEVER))), 16);
    rig.run_for(5.0);
    assert_eq!(rig.warned(), [3]);
    rig.enter(1, State::Inactive);
    rig.run_for(30.0);
    assert!(rig.actions.contains(&Action::Reprieve { job: JobId(3), waiter: JobId(9) }));
    rig.run_for(1000.0);
    assert_eq!(rig.ended(), [0; 0]);
}

#[test]
fn lower_tiers_are_used_up_before_borrowers_are_taken() {
    let mut rig = rig(5, json!({}));
    fill(&mut rig, &[(1, "low", 1)]);
    rig.run_for(1e5);
    for id in 2..6 {
        rig.run_on(queued("a", job(id, 1, 0.0)), id as u32 - 1..id as u32);
        rig.run_for(1.0);
    }
    rig.submit(queued("b", job(9, 2, NEVER)), 16);
    rig.run_for(1.0);
    assert_eq!(rig.ended(), [1, 5]);
}

#[test]
fn a_job_for_which_one_was_ended_stays_entitled_when_a_better_one_of_its_group_arrives() {
    let mut rig = rig(5, json!({}));
    fill(&mut rig, &[(1, "a", 1), (2, "a", 2), (3, "a", 2)]);
    rig.submit(queued("b", job(8, 2, NEVER)), 16);
    rig.run_for(1.0);
    rig.enter(3, State::Cleanup { allocation: None });
    rig.submit(queued("b", job(9, 2, NEVER)), 20);
    rig.run_for(60.0);
    assert_eq!((rig.ended(), rig.held_for(9)), (vec![3], Some(8)));
}
