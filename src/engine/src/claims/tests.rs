// SPDX-License-Identifier: LGPL-3.0-only

//! Four nodes under Fluxion's first-come policy. Rank 0 is busy until time 100, and the rest are idle.

use super::*;
use crate::job::JobFacts;
use crate::model::resources::Amount;
use crate::planner::Instance;
use crate::planner::fixtures::*;
use crate::reason::HoldCause;
use crate::scheduler::model_of;
use crate::survey::Scheduler;
use fixedbitset::FixedBitSet;
use std::ops::Range;

const OWNER: JobId = JobId(2);

#[derive(Debug, PartialEq)]
enum Is {
    Released,
    ReleasedNow,
    SteeredOff(Vec<usize>),
    Held(HoldCause),
}

const WOULD_DELAY: Is = Is::Held(HoldCause::WouldDelay { from: Some(100.0) });

fn site() -> Instance {
    let mut instance = instance(4);
    instance.settings.kill_after = 1.0;
    let fluxion = Scheduler { queue_policies: Some(Default::default()), ..Scheduler::default() };
    instance.scheduler = model_of(&fluxion, &Default::default());
    run(&mut instance.cluster, limited(100.0, normal(1, 1)), 0..1);
    instance
}

fn limited(seconds: f64, facts: JobFacts) -> JobFacts {
    JobFacts { time_limit: Some(seconds), ..facts }
}

fn contender(facts: JobFacts, queue: &str, ranks: Range<usize>) -> Contender {
    let (mut instance, id) = (site(), facts.id);
    submit(&mut instance.cluster, JobFacts { queue: queue.into(), ..facts }, 16);
    let job = &instance.cluster.jobs[id];
    Contender::new(job, instance.list_of(job), FixedBitSet::from_iter(ranks).into())
}

/// Of a normal job in the queue `a`, which from time 100 needs the first `count` of the nodes that it may use.
fn claim(count: u32, ranks: Range<usize>) -> Claim {
    let shape = Shape::Nodes { count, each: NODE, exclusive: true };
    let pool = ranks.clone().filter_map(|rank| super::site(shape, false, rank, NODE, NODE));
    let room = Room::new(shares(0..count), pool.collect(), count.into());
    let owner = contender(normal(OWNER.0, count), "a", ranks);
    Claim { room: Some(room), from: at(100.0), ..Claim::new(owner) }
}

/// A standby job in another queue.
fn filler(count: u32, limit: f64) -> Contender {
    contender(limited(limit, standby(3, count)), "b", 0..4)
}

fn peer(queue: &str, limit: f64) -> Contender {
    contender(limited(limit, normal(3, 1)), queue, 0..4)
}

fn summary(decision: Decision) -> Is {
    match decision {
        Decision::Release => Is::Released,
        Decision::ReleaseNow(_) => Is::ReleasedNow,
        Decision::Avoid(ranks, _) => Is::SteeredOff(ranks.ones().collect()),
        Decision::Hold(hold) => {
            assert_eq!(hold.job, Some(OWNER));
            Is::Held(hold.cause)
        }
    }
}

fn check(table: Vec<(&str, Contender, Claim, Is)>) {
    let instance = site();
    let idle = Idle::new(&instance.cluster);
    for (case, job, claim, expected) in table {
        let decision = decide(&job, [&claim], &instance.claims_view(at(0.0), Some(&idle)));
        assert_eq!(summary(decision), expected, "{case}");
    }
}

#[test]
fn each_rule_decides_its_case() {
    let (tight, loose, busy) = (|| claim(2, 0..2), || claim(2, 0..4), || claim(1, 0..1));
    let elsewhere = contender(standby(3, 1), "b", 2..4);
    check(vec![
        ("0: no room now", filler(4, 50.0), tight(), Is::Held(HoldCause::NoRoom)),
        ("1: other nodes", elsewhere, tight(), Is::Released),
        ("1: behind it in its list", peer("a", 500.0), tight(), Is::Released),
        ("1: a peer in another list", peer("b", 500.0), tight(), Is::Released),
        ("2: gone in time", filler(3, 100.0), tight(), Is::ReleasedNow),
        ("3: room to spare", filler(2, 500.0), loose(), Is::ReleasedNow),
        ("4: the room is busy", filler(3, 500.0), busy(), Is::ReleasedNow),
        ("5: it fits elsewhere", filler(2, 500.0), tight(), Is::SteeredOff(vec![0, 1])),
        ("6: a second too long", filler(3, 101.0), tight(), WOULD_DELAY),
        ("6: more than is spare", filler(3, 500.0), loose(), WOULD_DELAY),
    ]);
}

#[test]
fn a_job_that_the_owner_may_displace_is_gone_in_time() {
    let from = |time| Claim { from: time, may_preempt: true, ..claim(2, 0..2) };
    let never = |may_preempt| Claim { may_preempt, ..from(Instant::NEVER) };
    let held = |from| Is::Held(HoldCause::WouldDelay { from });
    check(vec![
        ("later", filler(3, 500.0), from(at(100.0)), Is::ReleasedNow),
        ("at once", filler(3, 500.0), from(at(0.5)), held(Some(0.5))),
        ("no time limit to wait for", filler(3, 500.0), never(true), Is::ReleasedNow),
        ("the same, if it may not", filler(3, 1.0), never(false), held(None)),
    ]);
}

#[test]
fn what_a_claim_is_open_to_says_which_peers_it_binds() {
    let open_to = |open_to| Claim { open_to, ..claim(2, 0..2) };
    let mut killed = open_to(OpenTo::Nobody);
    killed.owner.turn = killed.owner.turn.after_kill(0);
    let older = || contender(limited(1.0, normal(0, 3)), "b", 0..4);
    let (guarded, steered) = (|| open_to(OpenTo::JobsGoneInTime), OpenTo::JobsWithTimeLimits);
    let endless = contender(normal(3, 1), "b", 0..4);
    check(vec![
        ("a short peer", peer("b", 50.0), guarded(), Is::Released),
        ("a long peer", peer("b", 500.0), guarded(), Is::SteeredOff(vec![0, 1])),
        ("a job ahead", older(), guarded(), Is::Released),
        ("a job ahead, after a kill", older(), killed.clone(), Is::Held(HoldCause::Preempted)),
        ("an expedited job", Contender { is_expedited: true, ..older() }, killed, Is::Released),
        ("beside a steered job", peer("b", 500.0), open_to(steered), Is::Released),
        ("the same, with no limit", endless, open_to(steered), Is::Held(HoldCause::Steering)),
    ]);
}

#[test]
fn a_claim_with_no_room_keeps_only_the_order() {
    let down = || Claim { room: None, ..claim(2, 0..2) };
    let held = Claim { status: Status::Held, ..down() };
    let too_wide = contender(normal(3, 4), "a", 0..4);
    let limit = Claim { needs_allowance: true, ..down() };
    check(vec![
        ("it needs a node that is down", filler(3, 500.0), down(), Is::ReleasedNow),
        ("it is held, and so blocks nobody", too_wide, held, Is::Held(HoldCause::Behind)),
        ("it needs an allowance", filler(1, 1.0), limit, Is::Held(HoldCause::Allowance)),
    ]);
}

#[test]
fn spare_room_is_counted_in_the_owners_slots() {
    let instance = site();
    let idle = Idle::new(&instance.cluster);
    let slots = |count| Shape::Slots { count, each: Amount::new(1, 0) };
    let pool = (0..4).filter_map(|rank| super::site(slots(10), false, rank, NODE, NODE)).collect();
    let claim = Claim { room: Some(Room::new(shares(0..3), pool, 10)), ..claim(3, 0..4) };
    let starts = [6, 7].map(|count| {
        let job =
            Contender { request: Some(Request::new(slots(count)).into()), ..filler(1, 500.0) };
        summary(decide(&job, [&claim], &instance.claims_view(at(0.0), Some(&idle))))
    });
    assert_eq!(starts, [Is::ReleasedNow, WOULD_DELAY]);
}

#[test]
fn two_jobs_cannot_use_the_same_spare_room() {
    let instance = site();
    let idle = Idle::new(&instance.cluster);
    let view = instance.claims_view(at(0.0), Some(&idle));
    let (job, mut claims) = (filler(1, 500.0), [claim(3, 0..4)]);
    assert_eq!(summary(decide(&job, &claims, &view)), Is::ReleasedNow);
    charge(&job, &FixedBitSet::new(), &mut claims, &view);
    assert_eq!(summary(decide(&job, &claims, &view)), WOULD_DELAY);
}

#[test]
fn between_passes_no_job_is_known_to_have_room() {
    let (instance, claim) = (site(), claim(2, 0..2));
    let decided = [filler(1, 50.0), filler(1, 500.0), peer("b", 500.0)]
        .map(|job| summary(decide(&job, [&claim], &instance.claims_view(at(0.0), None))));
    assert_eq!(decided, [Is::Held(HoldCause::NoRoom), WOULD_DELAY, Is::Released]);
}
