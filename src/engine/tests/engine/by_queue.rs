// SPDX-License-Identifier: LGPL-3.0-only

//! `overkill` and `onekill`.

use crate::rig::Rig;
use killbot_engine::model::request::{Request, Shape};
use killbot_engine::model::resources::{Amount, NodeAmount};
use killbot_engine::settings::Handler;
use killbot_engine::{Inventory, JobFacts, JobId, Settings};

#[test]
fn overkill_reads_the_queue_as_far_as_its_greatest_class() {
    let core = Amount::new(1, 0);
    let request = Request::new(Shape::Slots { count: 1, each: core });
    let job = |id, class| JobFacts { class, ..JobFacts::new(JobId(id), request.clone()) };
    let settings = Settings { handler: Handler::Overkill, ..Settings::default() };
    let mut rig = Rig::new(settings, Inventory::uniform(1, core));
    rig.start(job(1, 10.0), 16, vec![NodeAmount { rank: 0, amount: core }]);
    rig.submit(job(2, 5.0), 16);
    rig.submit(job(3, f64::INFINITY), 16);
    rig.submit(job(4, f64::INFINITY), 16);
    rig.run_for(35.0);
    assert_eq!(rig.ended(), [1]);
}
