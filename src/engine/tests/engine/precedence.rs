//! A job's plan never rests on the plan of a job behind it.

use crate::rig::Rig;
use killbot_engine::model::request::{Request, Shape};
use killbot_engine::model::resources::{Amount, Share};
use killbot_engine::{Inventory, JobFacts, JobId, Settings};

fn job(id: u64, class: f64, count: u32, cores: u32) -> JobFacts {
    let shape = Shape::Nodes { count, each: Amount::new(cores, 0), exclusive: cores == 4 };
    JobFacts { class, ..JobFacts::new(JobId(id), Request::new(shape)) }
}

/// Job 6's victim would leave a node over for job 5, but is not ended until job 5 has started.
#[test]
fn a_job_does_not_wait_for_the_victims_of_a_job_that_waits_for_it() {
    let mut rig = Rig::new(Settings::default(), Inventory::uniform(3, Amount::new(4, 0)));
    let share = |rank, cores| Share { rank, amount: Amount::new(cores, 0) };
    rig.start(job(1, f64::INFINITY, 1, 2), 16, vec![share(0, 2)]);
    rig.start(job(2, 0.0, 1, 2), 16, vec![share(0, 2)]);
    rig.start(job(3, 0.0, 2, 4), 16, vec![share(1, 4), share(2, 4)]);
    // The lift past this standby job calls for a second pass before anything is ended.
    rig.submit(job(4, 0.0, 3, 4), 16);
    rig.submit(job(5, f64::INFINITY, 1, 2), 16);
    rig.submit(job(6, f64::INFINITY, 1, 4), 16);
    rig.run_for(35.0);
    assert_eq!(rig.ended(), [2]);
}
