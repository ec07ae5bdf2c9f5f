//! A job's plan never rests on the plan of a job behind it.

use crate::rig::{Rig, bound, limited, queued};
use killbot_engine::model::request::{Request, Shape};
use killbot_engine::model::resources::{Amount, NodeAmount};
use killbot_engine::view::Why;
use killbot_engine::{Action, Inventory, JobFacts, JobId, Policy, Settings, State};

fn job(id: u64, class: f64, count: u32, cores: u32) -> JobFacts {
    let shape = Shape::Nodes { count, each: Amount::new(cores, 0), exclusive: cores == 4 };
    JobFacts { class, ..JobFacts::new(JobId(id), Request::new(shape)) }
}

fn share(rank: u32, cores: u32) -> NodeAmount {
    NodeAmount { rank, amount: Amount::new(cores, 0) }
}

fn backfilling(nodes: u32) -> Rig {
    let mut rig = Rig::new(Settings::default(), Inventory::uniform(nodes, Amount::new(4, 0)));
    rig.survey.scheduler.policy = Policy::Backfill;
    rig
}

/// Job 6's victim would leave a node over for job 5, but is not ended until job 5 has started.
#[test]
fn a_job_does_not_wait_for_the_victims_of_a_job_that_waits_for_it() {
    let mut rig = Rig::new(Settings::default(), Inventory::uniform(3, Amount::new(4, 0)));

    rig.start(job(1, f64::INFINITY, 1, 2), 16, vec![share(0, 2)]);
    rig.start(job(2, 0.0, 1, 2), 16, vec![share(0, 2)]);
    rig.start(job(3, 0.0, 2, 4), 16, vec![share(1, 4), share(2, 4)]);
    // Parking this standby job calls for a second pass before anything is ended.
    rig.submit(job(4, 0.0, 3, 4), 16);
    rig.submit(job(5, f64::INFINITY, 1, 2), 16);
    rig.submit(job(6, f64::INFINITY, 1, 4), 16);
    rig.run_for(35.0);
    assert_eq!(rig.ended(), [2]);
}

/// Job 6 would fit where the first of job 5's victims leaves, and keep that node from emptying.
#[test]
fn under_backfill_a_job_with_a_plan_is_held_off_the_node_of_a_job_ahead() {
    let mut rig = backfilling(2);
    rig.start(job(1, 0.0, 1, 2), 16, vec![share(0, 2)]);
    rig.start(job(2, 0.0, 1, 2), 16, vec![share(0, 2)]);
    rig.start(job(3, f64::INFINITY, 1, 2), 16, vec![share(1, 2)]);
    rig.start(job(4, 0.0, 1, 2), 16, vec![share(1, 2)]);
    rig.submit(job(5, f64::INFINITY, 1, 4), 16);
    rig.submit(job(6, f64::INFINITY, 1, 2), 16);
    rig.run_for(35.0);
    assert_eq!(rig.ended(), [1, 2]);
    assert!(rig.actions.contains(&Action::SetPriority { job: JobId(6), priority: 0 }));
}

/// Job 5's reservation begins at 1000, when jobs 1 to 3 are gone. Job 6 would delay it, and job
/// 7 would not. That must not look different once victims have been chosen for job 7.
#[test]
fn a_reservation_counts_on_the_time_limits_of_a_later_jobs_victims() {
    let mut rig = backfilling(4);
    rig.start(limited(500.0, job(1, 0.0, 1, 2)), 16, vec![share(0, 2)]);
    rig.start(limited(500.0, job(2, 0.0, 1, 2)), 16, vec![share(0, 2)]);
    rig.start(limited(1000.0, job(3, f64::INFINITY, 1, 4)), 16, vec![share(1, 4)]);
    rig.start(limited(9000.0, job(4, f64::INFINITY, 2, 4)), 16, vec![share(2, 4), share(3, 4)]);
    rig.submit(limited(100.0, job(5, f64::INFINITY, 2, 4)), 16);
    rig.submit(limited(5000.0, job(6, f64::INFINITY, 1, 4)), 16);
    rig.submit(limited(100.0, job(7, f64::INFINITY, 1, 4)), 16);
    // Holding this rival calls for a second pass before anything is ended.
    rig.submit(limited(100.0, job(8, 0.0, 1, 2)), 16);
    rig.run_for(35.0);
    assert_eq!(rig.ended(), [1, 2]);
}

/// The scheduler could give job 2's node to job 3, and job 3's to job 4.
#[test]
fn a_job_of_another_list_is_held_until_the_preemptor_has_its_node() {
    let mut rig = Rig::new(Settings::default(), Inventory::uniform(2, Amount::new(4, 0)));
    rig.survey.scheduler.queue_policies = Some(Default::default());
    rig.start(job(1, 0.0, 2, 4), 16, vec![share(0, 4), share(1, 4)]);
    rig.submit(queued("b", job(2, f64::INFINITY, 1, 4)), 16);
    rig.submit(queued("a", job(3, f64::INFINITY, 1, 4)), 16);
    rig.submit(queued("a", bound("1", job(4, f64::INFINITY, 1, 4))), 16);
    rig.run_for(35.0);
    assert_eq!(rig.ended(), [1]);
    assert!(rig.actions.contains(&Action::SetPriority { job: JobId(3), priority: 0 }));
}

/// Job 3's plan times out while its node is in cleanup. That says nothing against the job.
#[test]
fn a_job_whose_node_is_still_on_its_way_is_not_given_up() {
    let settings =
        Settings { kill_after: 0.0, plan_timeout: 20.0, grace: 15.0, ..Settings::default() };
    let mut rig = Rig::new(settings, Inventory::uniform(2, Amount::new(4, 0)));
    rig.start(job(1, 0.0, 2, 4), 16, vec![share(0, 4), share(1, 4)]);
    rig.submit(job(2, f64::INFINITY, 1, 4), 16);
    rig.submit(job(3, f64::INFINITY, 1, 4), 16);
    rig.run_for(16.0);
    rig.enter(1, State::Cleanup { allocation: None });
    rig.run_for(6.0);
    assert_eq!(rig.engine.counters().timeouts, 1);
    assert!(matches!(rig.engine.why(rig.now, JobId(3)), Why::Planned { .. }));
}

/// Job 5 has two idle nodes, and the third is in its epilog. If job 6 went ahead, it and job 7
/// would start on those two.
#[test]
fn nothing_is_ended_for_a_job_that_only_the_one_ahead_keeps_waiting() {
    let mut rig = Rig::new(Settings::default(), Inventory::uniform(4, Amount::new(4, 0)));
    rig.start(job(1, f64::INFINITY, 1, 4), 16, vec![share(0, 4)]);
    rig.start(job(2, 0.0, 1, 4), 16, vec![share(1, 4)]);
    rig.enter(1, State::Cleanup { allocation: None });
    for (id, nodes) in [(5, 3), (6, 1), (7, 1)] {
        rig.submit(job(id, f64::INFINITY, nodes, 4), 16);
    }
    rig.run_for(35.0);
    assert!(rig.ended().is_empty());
    rig.enter(1, State::Inactive);
    rig.start(job(5, f64::INFINITY, 3, 4), 16, [0, 2, 3].map(|rank| share(rank, 4)).into());
    rig.run_for(1.0);
    assert_eq!(rig.ended(), [2]);
}

/// Job 6 leaves job 5 no room, until it is cancelled.
#[test]
fn an_overtaken_jobs_victim_stays_warned_for_a_moment() {
    for (seconds, warnings) in [(2.0, 1), (10.0, 2)] {
        let settings = Settings { grace: 60.0, ..Settings::default() };
        let mut rig = Rig::new(settings, Inventory::uniform(2, Amount::new(4, 0)));
        rig.start(job(1, 0.0, 1, 4), 16, vec![share(0, 4)]);
        rig.submit(job(5, f64::INFINITY, 2, 4), 16);
        rig.run_for(35.0);
        rig.start(job(6, f64::INFINITY, 1, 4), 31, vec![share(1, 4)]);
        rig.run_for(seconds);
        rig.enter(6, State::Inactive);
        rig.run_for(5.0);
        let warned = rig.actions.iter().filter(|it| matches!(it, Action::Warn { .. }));
        assert_eq!(warned.count(), warnings);
    }
}

#[test]
fn the_room_of_a_kill_is_kept_from_a_better_job_that_comes_later() {
    let mut rig = backfilling(2);
    rig.start(job(1, 0.0, 2, 4), 16, vec![share(0, 4), share(1, 4)]);
    rig.submit(job(2, f64::INFINITY, 2, 4), 16);
    rig.run_for(35.0);
    rig.enter(1, State::Cleanup { allocation: None });
    rig.submit(job(3, f64::INFINITY, 2, 4), 20);
    rig.run_for(1.0);
    assert_eq!(Vec::from_iter(rig.engine.planned_jobs()), [JobId(2)]);
    assert!(rig.actions.contains(&Action::SetPriority { job: JobId(3), priority: 0 }));
}
