// SPDX-License-Identifier: LGPL-3.0-only

//! A backlog and its account, counted again from the draws and the runs of a generated workload.

use killbot_sim::account::Account;
use killbot_sim::backlog::{Backlog, BacklogOptions};
use killbot_sim::policy::Policy;
use killbot_sim::replay::{Config, Discipline, Idle, Run, replay};
use killbot_sim::synthetic::{self, CLUSTER};
use killbot_sim::workload::Job;

const WAITING: usize = 10;

fn history() -> Vec<Job> {
    synthetic::workload(3).take(200).collect()
}

fn configs() -> Vec<Config> {
    let options = BacklogOptions { jobs: WAITING, max_nodes: Some(2), max_time: Some(7200.0) };
    let backlog = Backlog::new(&history(), CLUSTER, &Default::default(), options).ok();
    let plain = Config { backlog, exit_delay: 5.0, ..Config::new(CLUSTER, Policy::Minkill) };
    let easy = Config { discipline: Discipline::Easy, ..plain.clone() };
    let mut saving = Config { checkpoint_on_warning: Some(60.0), ..easy.clone() };
    saving.settings.grace = 90.0;
    vec![
        plain,
        Config { policy: Policy::None, ..easy.clone() },
        Config { separate_lists: true, epilog: 30.0, setup: 20.0, ..easy },
        Config { min_time: Some(300.0), ..saving.clone() },
        Config { checkpoint_share: 0.5, ..saving },
    ]
}

fn play(config: &Config) -> (Vec<Run>, Idle, &Backlog) {
    let mut runs = Vec::new();
    let summary = replay(history(), config, |run| runs.push(run)).unwrap();
    (runs, summary.idle, config.backlog.as_ref().unwrap())
}

#[test]
fn the_account_agrees_with_a_count_made_job_by_job_and_second_by_second() {
    for config in configs() {
        let (runs, idle, backlog) = play(&config);
        let account = Account::of(&runs, idle, backlog, &config).unwrap();
        let history = history();
        let draws = Vec::from_iter(backlog.draws(config.seed).take(runs.len() + WAITING));

        // A job that finished did all that it was drawn with, and one that did not what it saved.
        let mut standby = Vec::from_iter(runs.iter().filter(|run| run.job.is_preemptible()));
        standby.retain(|run| run.stopped() <= backlog.until);
        let name = |run: &&Run| (run.job.is_extra, run.job.number);
        standby.sort_by_key(name);
        let done = standby.chunk_by(|a, b| name(a) == name(b)).map(|runs| {
            let last = runs[runs.len() - 1];
            let job = &if last.job.is_extra { &draws } else { &history }[last.job.number];
            let saved =
                last.preemption.map_or(last.job.runtime, |it| it.saved_until - last.started);
            let left = if last.preemption.is_some() {
                last.job.runtime - saved - config.setup
            } else {
                0.0
            };
            (job.runtime - left) * f64::from(CLUSTER.cores_for(job.shape))
        });
        let kept = done.sum::<f64>() / 3600.0;
        assert!((account.kept - kept).abs() < 1e-6 * kept, "{kept}, {account:?}");

        let mut busy = vec![[0.0; 2]; backlog.until as usize];
        for run in &runs {
            let seconds = busy.iter_mut().take(run.ended.round() as usize);
            for second in seconds.skip(run.started.round() as usize) {
                second[usize::from(run.job.is_preemptible())] += f64::from(run.size().cores);
            }
        }
        let hours = |cores: &dyn Fn(&[f64; 2]) -> f64| busy.iter().map(cores).sum::<f64>() / 3600.0;
        let Account { lost, saving_and_restarting, unfinished, .. } = account;
        for (ours, theirs) in [
            (account.normal, hours(&|it| it[0])),
            (account.kept + lost + saving_and_restarting + unfinished, hours(&|it| it[1])),
            (
                account.before_reservation + account.under_holds + account.too_small,
                hours(&|it| CLUSTER.total_cores() - it[0] - it[1]),
            ),
        ] {
            assert!((ours - theirs).abs() < 1e-4 * account.left_idle, "{theirs}, {account:?}");
        }
        let is_unaided = config.policy == Policy::None;
        assert_eq!(account.under_holds == 0.0, is_unaided, "{account:?}");
        assert_eq!(lost == 0.0, is_unaided || config.min_time.is_some(), "{account:?}");
    }
}

#[test]
fn an_account_that_does_not_add_up_is_an_error() {
    let config = &configs()[0];
    let (runs, idle, backlog) = play(config);
    let short = Idle { too_small: idle.too_small - 3600.0, ..idle };
    assert!(Account::of(&runs, short, backlog, config).is_err());
}

#[test]
fn the_backlog_is_full_and_within_its_bounds_until_the_last_submission() {
    for config in configs() {
        let (mut runs, _, backlog) = play(&config);
        runs.retain(|run| run.job.is_extra);
        for Run { job, started, shares, .. } in &runs {
            assert!(*started <= backlog.until && shares.len() <= 2);
            assert!(job.limit <= 7200.0 + config.setup && job.runtime <= job.limit);
        }
        // Those that never started have no runs, and are known from the gaps in the numbers.
        for at in runs.iter().filter(|run| run.job.preemptions == 0).map(|run| run.queued) {
            let drawn = runs.iter().filter(|run| run.queued <= at).map(|run| run.job.number + 1);
            let is_away =
                |run: &&Run| run.started <= at && (run.ended > at || run.preemption.is_none());
            let waiting = drawn.max().unwrap() - runs.iter().filter(is_away).count();
            assert!(at > backlog.until / 2.0 || waiting == WAITING, "{waiting} at {at}");
        }
    }
}
