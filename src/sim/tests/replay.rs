//! What must hold of every replay, checked from its runs on a generated workload.

use killbot_engine::model::resources::Amount;
use killbot_sim::outcome::Outcome;
use killbot_sim::policy::Policy;
use killbot_sim::replay::{Config, Discipline, Run, Summary, replay};
use killbot_sim::synthetic::{self, CLUSTER};
use killbot_sim::workload::Job;

const JOBS: usize = 600;

fn jobs() -> Vec<Job> {
    // Every third preemptible job is promised ten minutes.
    let promised = |job: Job| Job {
        class: job.class + if job.number.is_multiple_of(3) { 600.0 } else { 0.0 },
        ..job
    };
    synthetic::workload(7).take(JOBS).map(promised).collect()
}

fn runs(config: &Config) -> Vec<Run> {
    let mut runs = Vec::new();
    replay(jobs(), config, |run| runs.push(run)).unwrap();
    runs
}

/// Every policy under both schedulers, plainly and with grace and checkpoints; and `minkill`
/// with separate lists and epilogs.
fn configs() -> Vec<Config> {
    let mut configs = Vec::new();
    for discipline in [Discipline::Fcfs, Discipline::Easy] {
        for policy in Policy::ALL {
            let plain = Config { discipline, exit_delay: 5.0, ..Config::new(CLUSTER, policy) };
            let mut gentle = Config { checkpoint_every: Some(1800.0), ..plain.clone() };
            gentle.settings.grace = 120.0;
            if policy == Policy::Minkill {
                let fluxion = Config { separate_lists: true, epilog: 60.0, ..gentle.clone() };
                configs.push(fluxion);
            }
            configs.extend([plain, gentle]);
        }
    }
    configs
}

#[test]
fn no_node_gives_more_than_it_has() {
    for config in configs() {
        let runs = runs(&config);
        for starting in &runs {
            let mut used = vec![Amount::ZERO; CLUSTER.nodes as usize];
            let alongside =
                runs.iter().filter(|run| (run.started..run.ended).contains(&starting.started));
            alongside
                .flat_map(|run| &run.shares)
                .for_each(|share| used[share.rank as usize] += share.amount);
            assert!(used.iter().all(|&used| CLUSTER.node().covers(used)), "{config:?}");
        }
    }
}

#[test]
fn every_job_does_all_its_work_once() {
    for config in configs() {
        let mut left: Vec<f64> = jobs().iter().map(|job| job.runtime).collect();
        for run in runs(&config) {
            left[run.job.number] -= run.useful_until() - run.started;
        }
        assert!(left.iter().all(|seconds| seconds.abs() < 1e-3), "{config:?}");
    }
}

#[test]
fn victims_keep_their_promise_and_are_of_a_smaller_class() {
    for config in configs() {
        let runs = runs(&config);
        let victims: Vec<_> = runs.iter().filter_map(|run| Some((run, run.preemption?))).collect();
        assert_eq!(victims.is_empty(), config.policy == Policy::None, "{config:?}");
        for (victim, preemption) in victims {
            let waiter = runs.iter().find(|run| run.id == preemption.waiter).unwrap();
            assert!(victim.job.class < waiter.job.class, "{config:?}");
            assert!(preemption.at >= victim.started + victim.job.class, "{config:?}");
        }
    }
}

#[test]
fn every_job_keeps_its_nodes_through_an_epilog_of_its_own_length() {
    let runs = runs(&Config { epilog: 60.0, ..Config::new(CLUSTER, Policy::Minkill) });
    for victims in [false, true] {
        let chosen = runs.iter().filter(|run| run.preemption.is_some() == victims);
        let stopped = |run: &Run| run.preemption.map_or(run.useful_until(), |it| it.at);
        let epilogs: Vec<f64> = chosen.map(|run| run.ended - stopped(run)).collect();
        assert!(epilogs.iter().all(|&epilog| epilog > 0.0 && epilog <= 60.0));
        assert!(epilogs.iter().any(|&it| it < 20.0) && epilogs.iter().any(|&it| it > 40.0));
    }
}

#[test]
fn a_replay_depends_on_its_seed_and_nothing_else() {
    let config = |seed| Config { seed, exit_delay: 5.0, ..Config::new(CLUSTER, Policy::Minkill) };
    assert_eq!(runs(&config(1)), runs(&config(1)));
    assert_ne!(runs(&config(1)), runs(&config(2)));
}

#[test]
fn minkill_shortens_waits_and_loses_less_than_overkill() {
    let [none, minkill, overkill] =
        [Policy::None, Policy::Minkill, Policy::Overkill].map(|policy| {
            let config = Config::new(CLUSTER, policy);
            Outcome::of(&runs(&config), &Summary::default(), &config).unwrap()
        });
    assert!(minkill.mean_wait_seconds < none.mean_wait_seconds);
    assert!(minkill.lost_core_hours < overkill.lost_core_hours);
    assert_eq!(minkill.futile_kills, 0);
    assert!(overkill.futile_kills > 0);
}
