// SPDX-License-Identifier: LGPL-3.0-only

//! The cost of the engine's choice against the optimum, which exact.py finds with HiGHS.

use crate::centre::{self, NODE, whole_nodes};
use crate::report;
use killbot_engine::model::request::Shape;
use killbot_engine::model::resources::Amount;
use killbot_engine::search::{Cheapest, Chooser, Fit, Problem};
use serde_json::{Value, json};
use std::io::Write;
use std::process::{Command, Stdio};

const SIZES: [u32; 4] = [32, 64, 128, 256];
const SEEDS: u64 = 5;
/// A method that gains less than this on the mean is not worth its code.
const TARGET: f64 = 1.02;

fn shapes(nodes: u32) -> [Shape; 6] {
    [
        whole_nodes(1),
        whole_nodes(nodes / 4),
        Shape::Slots { count: 1, each: Amount::new(16, 1) },
        Shape::Slots { count: nodes / 4, each: Amount::new(8, 1) },
        Shape::Slots { count: nodes / 2, each: Amount::new(12, 0) },
        Shape::Nodes { count: nodes / 8, each: Amount::new(NODE.cores / 2, 2), exclusive: false },
    ]
}

fn as_json(problem: &Problem) -> Value {
    let pair = |amount: Amount| [amount.cores, amount.gpus];
    let sites = problem.sites.iter().map(|site| {
        json!({"free": pair(site.free), "step": pair(site.step), "most": site.max_steps, "worth": site.worth})
    });
    let jobs = problem.candidates.iter().enumerate().map(|(at, job)| {
        let parts = problem.parts_of(at).iter().map(|part| json!([part.site, pair(part.amount)]));
        json!({"cost": job.cost, "parts": Value::from_iter(parts)})
    });
    json!({"need": problem.need, "sites": Value::from_iter(sites), "jobs": Value::from_iter(jobs)})
}

fn least_costs(problems: &[Problem]) -> anyhow::Result<Vec<f64>> {
    let python = std::env::var("PYTHON").unwrap_or("python3".into());
    let mut solver = Command::new(python)
        .args(["-c", include_str!("exact.py")])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    let question = Value::from_iter(problems.iter().map(as_json)).to_string();
    solver.stdin.take().unwrap().write_all(question.as_bytes())?;
    let answer = String::from_utf8(solver.wait_with_output()?.stdout)?;
    Ok(serde_json::from_str(answer.lines().last().unwrap_or_default())?)
}

pub fn run() {
    compare("few jobs span nodes", 1.0 / 32.0);
    compare("many do", 1.0 / 3.0);
}

fn compare(name: &str, spanning: f64) {
    let mut problems = Vec::new();
    for (nodes, seed) in
        SIZES.into_iter().flat_map(|nodes| (0..SEEDS).map(move |seed| (nodes, seed)))
    {
        let mut engine = centre::engine(
            nodes,
            &centre::with_spanning_share(nodes, seed + u64::from(nodes), spanning),
            Cheapest,
        );
        problems.extend(shapes(nodes).map(|shape| centre::pose(&mut engine, shape)));
    }
    problems.retain(|problem| Fit::without(problem, 0..problem.candidates.len()).fits());
    let optima = match least_costs(&problems) {
        Ok(optima) => optima,
        Err(error) => {
            return println!("  not measured: it needs SciPy in python3 or $PYTHON ({error})");
        }
    };
    let cost = |problem: &Problem| problem.cost_of(&Cheapest.choose(problem).unwrap());
    let ratios: Vec<f64> =
        problems.iter().zip(optima).map(|(p, optimum)| cost(p) / optimum).collect();
    assert!(ratios.iter().all(|&ratio| ratio > 0.999), "the solver was beaten");
    let count = |most: f64| ratios.iter().filter(|&&ratio| ratio <= most).count();
    let worst = ratios.iter().copied().fold(0.0, f64::max);
    let detail = format!("{} of {} within 1%, worst {worst:.3}", count(1.01), ratios.len());
    let mean = ratios.iter().sum::<f64>() / ratios.len() as f64;
    report(&format!("{name}: mean cost / optimum"), &detail, mean, TARGET);
}
