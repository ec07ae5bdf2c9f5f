//! A decision's time against the Kueue model's, and against a tenth of the cluster.

use crate::centre::{self, LARGE, NOW, Running, WAITER};
use crate::report;
use crate::stopwatch::{least, timed};
use killbot_engine::Survey;
use killbot_engine::model::request::Shape;
use killbot_engine::search::{Cheapest, Chooser};
use killbot_sim::peers::Kueue;

/// From the waiting job's arrival to the first kill.
fn decide(nodes: u32, jobs: &[Running], shape: Shape, chooser: impl Chooser + 'static) -> f64 {
    let mut engine = centre::engine(nodes, jobs, chooser);
    centre::submit(&mut engine, NOW, centre::facts(WAITER, shape, false));
    let polled = centre::poll_dry(&mut engine, NOW, &Survey::default());
    assert!(polled.ended > 0);
    polled.to_decide
}

pub fn run() {
    let small = LARGE / 10;
    let (jobs, few) = (centre::running_jobs(LARGE, 0), centre::running_jobs(small, 0));
    println!("  {LARGE} nodes and {} jobs; {small} nodes and {} jobs", jobs.len(), few.len());
    let mut engine = centre::engine(LARGE, &jobs, Cheapest);
    for ((name, shape), (_, scaled)) in
        centre::requests(LARGE).into_iter().zip(centre::requests(small))
    {
        let problem = centre::pose(&mut engine, shape);
        let choosers: [&dyn Chooser; 2] = [&Cheapest, &Kueue];
        let [ours, theirs] =
            least(15, || choosers.map(|chooser| timed(|| chooser.choose(&problem)).1));
        let [cost, their_cost] =
            choosers.map(|chooser| problem.cost_of(&chooser.choose(&problem).unwrap()));
        let compare = |what, ours: f64, theirs: f64, target| {
            report(
                &format!("{name}: {what}"),
                &format!("{ours:.2} ms / {theirs:.2} ms"),
                ours / theirs,
                target,
            );
        };
        compare("search / Kueue's", ours, theirs, 1.0);
        let [ours, theirs, tenth] = least(7, || {
            [
                decide(LARGE, &jobs, shape, Cheapest),
                decide(LARGE, &jobs, shape, Kueue),
                decide(small, &few, scaled, Cheapest),
            ]
        });
        compare("decision / Kueue's", ours, theirs, 1.0);
        compare("decision / a tenth", ours, tenth, 12.0);
        report(&format!("{name}: cost / Kueue's"), "", cost / their_cost, 1.0);
    }
}
