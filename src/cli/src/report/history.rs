// SPDX-License-Identifier: LGPL-3.0-only

//! The record of decisions, summed.

use std::collections::{BTreeMap, HashMap, HashSet};

use killbot_engine::JobId;
use killbot_engine::model::{bank, duration};
use killbot_engine::record::{DecisionId, Event, Outcome, Party, Record, StandbyWork, Verdict};
use killbot_sim::text::amount;
use serde::Serialize;

use super::rehearsal::Rehearsal;
use crate::output::{Format, Tone, cells};
use crate::words::{clock, count};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Grouping {
    User,
    Bank,
    Facility,
    Queue,
}

/// What a group of jobs suffered and caused.
#[derive(Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
struct Sums {
    killed: usize,
    futile: usize,
    needless: usize,
    /// The futile ones are among them.
    diverted: usize,
    /// Kills with no verdict, for now or for good.
    unknown: usize,
    /// Warned jobs that ran to their end. They are not among `killed`.
    finished: usize,
    /// By killed and evicted jobs, as `lost` has it.
    lost_core_hours: f64,
    lost_gpu_hours: f64,
    /// Jobs that a dry run chose.
    dry_run: usize,
    /// Kills made for the group's jobs.
    caused: usize,
    caused_core_hours: f64,
    caused_futile: usize,
    /// What the jobs that a dry run chose would have lost.
    dry_run_core_hours: f64,
    /// Jobs preempted on an operator's order. They are not among `killed`.
    evicted: usize,
    /// Killed and evicted jobs that saved on their warning, and what they would otherwise have lost.
    saved: usize,
    kept_core_hours: f64,
    standby: StandbyWork,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct History {
    first: Option<f64>,
    last: Option<f64>,
    /// Dry runs are not among these.
    decisions: usize,
    /// Decisions whose job started.
    started: usize,
    mean_seconds_to_start: Option<f64>,
    failed_kills: usize,
    reprieves: usize,
    requeues: usize,
    failed_requeues: usize,
    dry_run: Rehearsal,
    total: Sums,
    by: BTreeMap<Grouping, BTreeMap<String, Sums>>,
}

/// What the log says came of each kill.
#[derive(Default)]
struct Verdicts {
    by_victim: HashMap<JobId, Verdict>,
    failed_plans: HashSet<(JobId, u64)>,
}

impl Verdicts {
    fn new(records: &[Record]) -> Self {
        let mut verdicts = Self::default();
        for record in records {
            match &record.event {
                Event::Verdict { verdict, jobs, .. } => {
                    verdicts.by_victim.extend(jobs.iter().map(|&job| (job, *verdict)));
                }
                Event::Outcome { id, outcome } if outcome.is_futile() => {
                    verdicts.failed_plans.insert(id.key());
                }
                _ => {}
            }
        }
        verdicts
    }

    /// Version 1 has no verdicts, and calls a kill futile if its plan failed.
    fn of(&self, version: u32, id: DecisionId, victim: JobId) -> Verdict {
        match self.by_victim.get(&victim) {
            Some(&verdict) => verdict,
            None if version == 1 && self.failed_plans.contains(&id.key()) => Verdict::Futile,
            None => Verdict::Unknown,
        }
    }
}

impl History {
    /// Sums joined records from `start` on. Earlier ones still say whom a kill was for.
    pub fn new(
        records: &[Record],
        start: f64,
        grace: f64,
        groupings: &[Grouping],
        user_name: &dyn Fn(u32) -> String,
    ) -> Self {
        let (verdicts, mut live) = (Verdicts::new(records), HashMap::new());
        for record in records {
            if let Event::Decision { id, waiter: preemptor, dry_run: false, .. } = &record.event {
                live.insert(id.key(), (preemptor, record.time));
            }
        }
        let by = groupings.iter().map(|&grouping| (grouping, BTreeMap::new())).collect();
        let mut history =
            Self { by, dry_run: Rehearsal::new(records, start, grace), ..Self::default() };
        let (mut rehearsed, mut seconds_to_start) = (HashSet::new(), 0.0);
        for Record { version, time, event } in records.iter().filter(|record| record.time >= start)
        {
            (history.first, history.last) = (history.first.or(Some(*time)), Some(*time));
            if let Some(victim) = event.preempted() {
                history.add(&victim.party, user_name, |sums| {
                    sums.lost_core_hours += victim.lost_core_hours();
                    sums.lost_gpu_hours += victim.lost_gpu_hours();
                    sums.saved += usize::from(victim.kept_seconds > 0.0);
                    sums.kept_core_hours += victim.kept_core_hours();
                });
            }
            match event {
                // A dry run chooses the same jobs again each time that its plan times out.
                Event::Decision { dry_run: true, victims, .. } => {
                    for victim in victims.iter().filter(|job| rehearsed.insert(job.party.job)) {
                        history.add(&victim.party, user_name, |sums| {
                            sums.dry_run += 1;
                            sums.dry_run_core_hours += victim.lost_core_hours();
                        });
                    }
                }
                Event::Decision { .. } => history.decisions += 1,
                Event::Finish { victim, .. } => {
                    history.add(&victim.party, user_name, |sums| sums.finished += 1);
                }
                Event::Kill { id, victim, .. } => {
                    let verdict = verdicts.of(*version, *id, victim.party.job);
                    history.add(&victim.party, user_name, |sums| {
                        sums.killed += 1;
                        sums.futile += usize::from(verdict == Verdict::Futile);
                        sums.needless += usize::from(verdict == Verdict::Needless);
                        sums.diverted += usize::from(verdict.is_diverted());
                        sums.unknown += usize::from(verdict == Verdict::Unknown);
                    });
                    if let Some((preemptor, _)) = live.get(&id.key()) {
                        history.add(preemptor, user_name, |sums| {
                            sums.caused += 1;
                            sums.caused_futile += usize::from(verdict == Verdict::Futile);
                            sums.caused_core_hours += victim.lost_core_hours();
                        });
                    }
                }
                Event::Outcome { id, outcome: Outcome::Started }
                    if live.get(&id.key()).is_some_and(|&(_, recorded)| recorded >= start) =>
                {
                    history.started += 1;
                    seconds_to_start += time - id.decided;
                }
                Event::KillFailed { .. } => history.failed_kills += 1,
                Event::Reprieve { .. } => history.reprieves += 1,
                Event::Requeue { .. } => history.requeues += 1,
                Event::RequeueFailed { .. } => history.failed_requeues += 1,
                Event::Eviction { victim, cut: false, .. } => {
                    history.add(&victim.party, user_name, |sums| match event.preempted() {
                        Some(_) => sums.evicted += 1,
                        None => sums.finished += 1,
                    });
                }
                Event::StandbyWork { user, bank, queue, work } => {
                    let group = (*user, &**bank, &**queue);
                    history.add_to(group, user_name, |sums| sums.standby.add(work));
                }
                _ => {}
            }
        }
        history.mean_seconds_to_start =
            (history.started > 0).then(|| seconds_to_start / history.started as f64);
        history
    }

    /// Changes the total, and the sums of each group that the job is in.
    fn add(&mut self, job: &Party, user_name: &dyn Fn(u32) -> String, change: impl Fn(&mut Sums)) {
        self.add_to((job.user, &job.bank, &job.queue), user_name, change);
    }

    fn add_to(
        &mut self,
        (user, bank, queue): (u32, &str, &str),
        user_name: &dyn Fn(u32) -> String,
        change: impl Fn(&mut Sums),
    ) {
        change(&mut self.total);
        for (grouping, groups) in &mut self.by {
            let name = match grouping {
                Grouping::User => user_name(user),
                Grouping::Bank => bank.into(),
                Grouping::Facility => bank::facility(bank).into(),
                Grouping::Queue => queue.into(),
            };
            change(groups.entry(name).or_default());
        }
    }

    pub fn render(&self, format: &Format) -> Vec<String> {
        let (Some(first), Some(last)) = (self.first, self.last) else {
            return vec!["Nothing is on record.\n".into()];
        };
        let title = format!("On record from {} to {}", clock(first), clock(last));
        let tables = self.by.iter().filter(|(_, groups)| !groups.is_empty());
        let headline = self.dry_run_summary() + &standby_summary(&self.total.standby);
        [format.line(Tone::Heading, &title) + &headline, self.summary()]
            .into_iter()
            .chain(tables.map(|(grouping, groups)| table(*grouping, groups, format)))
            .collect()
    }

    fn summary(&self) -> String {
        let Self { started, failed_kills, failed_requeues, total, .. } = self;
        let Sums { futile, needless, diverted, unknown, .. } = total;
        let wait = self.mean_seconds_to_start.map(duration::format);
        let wait = wait.map(|wait| format!(", after {wait} on average")).unwrap_or_default();
        let mut text = format!(
            "{}: {started} started the waiting job{wait}.\n\
             {} ({futile} futile, {failed_kills} more failed).\n\
             Of those, {diverted} diverted (the futile among them), {needless} needless, {unknown} unknown.\n\
             {}, {} ({failed_requeues} more failed).\n\
             In all, {} lost {} core-hours and {} GPU-hours.\n",
            count(self.decisions, "decision"),
            count(total.killed, "kill"),
            count(self.reprieves, "reprieve"),
            count(self.requeues, "requeue"),
            count(total.killed + total.evicted, "preempted job"),
            amount(total.lost_core_hours),
            amount(total.lost_gpu_hours),
        );
        if total.evicted > 0 {
            text += &format!("Operators preempted {} of them.\n", total.evicted);
        }
        if total.saved > 0 {
            text += &format!(
                "{} saved on a warning, which kept {} core-hours.\n",
                count(total.saved, "job"),
                amount(total.kept_core_hours)
            );
        }
        if total.finished > 0 {
            text += &format!("{} finished during a grace.\n", count(total.finished, "warned job"));
        }
        text
    }

    fn dry_run_summary(&self) -> String {
        let total = &self.total;
        if total.dry_run == 0 {
            return String::new();
        }
        format!(
            "Dry runs chose {}. They would have lost about {} core-hours, and saved {} at least {} of waiting in all.\n\
                 That loss is no forecast. It is too high for victims that save or do not come back, since in a dry run they\n\
                 go on and are older when chosen, and too low for those that are requeued and ended again. Use flux killbot sim.\n",
            count(total.dry_run, "job"),
            amount(total.dry_run_core_hours),
            count(self.dry_run.waiting_jobs, "job"),
            duration::format(self.dry_run.saved_wait_seconds)
        )
    }
}

fn standby_summary(work: &StandbyWork) -> String {
    let &StandbyWork { finished, preempted, failed, .. } = work;
    if finished + preempted + failed == 0 {
        return "No standby job is on record as having ended.\n".into();
    }
    let seconds = [work.done_core_seconds, work.lost_core_seconds, work.failed_core_seconds];
    let percent = 100.0 * seconds[1] / seconds.iter().sum::<f64>().max(f64::MIN_POSITIVE);
    let [done, lost, wasted] = seconds.map(|seconds| amount(seconds / 3600.0));
    format!(
        "Standby jobs got {done} core-hours and {} GPU-hours done, and lost {lost} core-hours to \
         preemption ({percent:.0}% of their time).\n\
         Of their runs, {finished} finished, {preempted} were preempted, and {failed} failed, timed \
         out or were cancelled ({wasted} core-hours).\n",
        amount(work.done_gpu_seconds / 3600.0)
    )
}

/// Those who lost most come first.
fn table(grouping: Grouping, groups: &BTreeMap<String, Sums>, format: &Format) -> String {
    let mut groups: Vec<_> = groups.iter().collect();
    groups.sort_by(|a, b| b.1.lost_core_hours.total_cmp(&a.1.lost_core_hours));
    let rows = groups.into_iter().map(|(name, sums)| {
        let [cores, gpus, caused] =
            [sums.lost_core_hours, sums.lost_gpu_hours, sums.caused_core_hours].map(amount);
        let mut cells =
            cells![name, sums.killed, sums.futile, cores, gpus, sums.caused, caused, sums.dry_run];
        cells.extend(cells![
            sums.caused_futile,
            sums.needless,
            sums.diverted,
            sums.unknown,
            sums.finished,
            amount(sums.kept_core_hours),
            sums.evicted,
            amount(sums.standby.done_core_seconds / 3600.0)
        ]);
        (Tone::Plain, cells)
    });
    let name = format!("{grouping:?}").to_uppercase();
    let figures = ">KILLED >FUTILE >LOST-CORE-H >LOST-GPU-H >CAUSED >CAUSED-CORE-H >DRY-RUN";
    format.table(
        &format!(
            "{name} {figures} >CAUSED-FUTILE >NEEDLESS >DIVERTED >UNKNOWN >FINISHED >KEPT-CORE-H \
             >BY-ORDER >STANDBY-DONE-CORE-H"
        ),
        rows,
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use killbot_engine::record::Victim;
    use killbot_engine::settings::Handler;

    /// A decision at `time` for bank `w:x`, with a victim of two core-hours in bank `v:y`.
    fn episode(time: f64, dry_run: bool, outcome: Outcome) -> Vec<Record> {
        let party = |job, bank: &str| Party { job, user: 0, bank: bank.into(), queue: "".into() };
        let id = DecisionId { waiter: JobId(1), decided: time };
        let victim = Victim {
            party: party(JobId(2), "v:y"),
            nodes: 1,
            cores: 4,
            gpus: 1,
            lost_seconds: 1800.0,
            kept_seconds: 0.0,
        };
        let (waiter, victims) = (party(id.waiter, "w:x"), vec![victim.clone()]);
        let decision = Event::Decision { id, handler: Handler::Minkill, dry_run, waiter, victims };
        let mut records = vec![Record::new(time, decision)];
        if !dry_run {
            records.push(Record::new(time + 2.0, Event::Kill { id, victim, early: false }));
        }
        records.push(Record::new(time + 4.0, Event::Outcome { id, outcome }));
        records
    }

    fn sum(episodes: &[Vec<Record>], start: f64) -> History {
        History::new(&episodes.concat(), start, 0.0, &[Grouping::Facility], &|uid| uid.to_string())
    }

    #[test]
    fn in_version_1_only_kills_of_failed_plans_are_futile() {
        let outcomes = [Outcome::TimedOut, Outcome::Interrupted, Outcome::Started];
        let episodes: Vec<_> = outcomes
            .into_iter()
            .zip([10.0, 20.0, 30.0])
            .map(|(o, t)| episode(t, false, o))
            .map(|records| records.into_iter().map(|it| Record { version: 1, ..it }).collect())
            .collect();
        let history = sum(&episodes, 0.0);
        let by = &history.by[&Grouping::Facility];
        let (lost_core_hours, lost_gpu_hours) = (6.0, 1.5);
        let suffered = Sums {
            killed: 3,
            futile: 1,
            diverted: 1,
            unknown: 2,
            lost_core_hours,
            lost_gpu_hours,
            ..Sums::default()
        };
        assert_eq!(by["v"], suffered);
        assert_eq!(
            by["w"],
            Sums { caused: 3, caused_core_hours: 6.0, caused_futile: 1, ..Sums::default() }
        );
        assert_eq!((history.started, history.mean_seconds_to_start), (1, Some(4.0)));
    }

    #[test]
    fn a_verdict_and_not_the_outcome_says_what_came_of_a_kill() {
        let counts = |verdict: Option<Verdict>| {
            let id = DecisionId { waiter: JobId(1), decided: 10.0 };
            let event = verdict.map(|verdict| Event::Verdict { id, verdict, jobs: vec![JobId(2)] });
            let verdict = Vec::from_iter(event.map(|event| Record::new(20.0, event)));
            let total = sum(&[episode(10.0, false, Outcome::Left), verdict], 0.0).total;
            [total.futile, total.diverted, total.needless, total.unknown]
        };
        assert_eq!(counts(Some(Verdict::Useful)), [0, 0, 0, 0]);
        assert_eq!(counts(Some(Verdict::Futile)), [1, 1, 0, 0]);
        assert_eq!(counts(Some(Verdict::Diverted)), [0, 1, 0, 0]);
        assert_eq!(counts(Some(Verdict::Needless)), [0, 0, 1, 0]);
        assert_eq!([counts(Some(Verdict::Unknown)), counts(None)], [[0, 0, 0, 1]; 2]);
    }

    #[test]
    fn a_dry_run_counts_each_job_once_and_starts_nothing() {
        let episodes =
            [episode(10.0, true, Outcome::TimedOut), episode(20.0, true, Outcome::Started)];
        let history = sum(&episodes, 0.0);
        assert_eq!(history.total, Sums { dry_run: 1, dry_run_core_hours: 2.0, ..Sums::default() });
        assert_eq!((history.dry_run.waiting_jobs, history.dry_run.saved_wait_seconds), (1, 14.0));
        assert_eq!((history.decisions, history.started), (0, 0));
    }

    #[test]
    fn a_kill_in_the_period_is_charged_to_a_decision_before_it() {
        let history = sum(&[episode(10.0, false, Outcome::Started)], 11.0);
        assert_eq!((history.decisions, history.started, history.total.caused), (0, 0, 1));
    }
}
