//! First-come and EASY backfill schedulers, with one list or with one for each queue.

use super::checks::Verdict;
use super::world::{Event, Job, Phase, World};
use crate::placing::{self, Node};
use killbot_engine::model::resources::Share;
use killbot_engine::{JobId, Policy};
use std::cmp::Reverse;

/// The time for which a blocked job is promised its start, and where.
struct Reservation {
    begins: f64,
    ranks: u8,
}

fn ranks(shares: &[Share]) -> u8 {
    shares.iter().fold(0, |ranks, share| ranks | 1 << share.rank)
}

impl World {
    pub fn wake_scheduler(&mut self) {
        if !std::mem::replace(&mut self.scheduler_is_due, true) {
            self.after(0.001, Event::Schedule);
        }
    }

    pub fn lane_of<'a>(&self, job: &'a Job) -> &'a str {
        if self.scheduler.queue_policies.is_some() { &job.facts.queue } else { "" }
    }

    /// Whether the scheduler would consider the job, were it not for the plugin.
    pub fn is_in_line(&self, job: &Job) -> bool {
        job.phase == Phase::Sched
            && job.own_priority > 0
            && !self.stopped.contains(&job.facts.queue)
    }

    pub fn schedule(&mut self) -> Verdict {
        while let Some((id, shares)) = self.next_start() {
            self.check_start(id)?;
            self.start(id, shares);
        }
        self.scheduler_is_due = false;
        Ok(())
    }

    fn next_start(&self) -> Option<(JobId, Vec<Share>)> {
        let in_line = self.jobs.iter().filter(|job| self.is_in_line(job) && job.priority > 0);
        let mut line: Vec<&Job> = in_line.collect();
        line.sort_by_key(|job| (self.lane_of(job), Reverse(job.priority), job.facts.id));
        // Worst fit, which is the opposite of what the engine assumes.
        let mut nodes = self.nodes(|_| true);
        nodes.sort_by_key(|node| Reverse(node.free.cores));
        let (mut blocked_lane, mut reservations) = (None, Vec::<Reservation>::new());
        for job in line {
            let lane = self.lane_of(job);
            let backfills = self.scheduler.policy_of(lane) == Policy::Backfill;
            if blocked_lane == Some(lane) && !backfills {
                continue;
            }
            let ends = self.time + job.facts.time_limit.unwrap_or(f64::INFINITY);
            let in_the_way = reservations.iter().filter(|r| ends > r.begins || ends.is_infinite());
            let barred = in_the_way.fold(self.down, |barred, r| barred | r.ranks);
            if let Some(mut shares) = self.place(job, &nodes, barred) {
                shares.sort_by_key(|share| share.rank);
                return Some((job.facts.id, shares));
            }
            if blocked_lane.replace(lane) != Some(lane) && backfills {
                reservations.extend(self.reserve(job));
            }
        }
        None
    }

    /// With one list the reservation is only a time, and so bars every node.
    fn reserve(&self, job: &Job) -> Option<Reservation> {
        let expires = |job: &Job| job.since + job.facts.time_limit.unwrap_or(f64::INFINITY);
        let mut running: Vec<&Job> = self.jobs_in(Phase::Run).collect();
        running.sort_by(|a, b| expires(a).total_cmp(&expires(b)));
        let found = (0..=running.len()).find_map(|gone| {
            let mut nodes: Vec<Node> = placing::idle(&self.capacities);
            running[gone..].iter().for_each(|job| placing::occupy(&mut nodes, &job.shares));
            let begins = running[..gone].last().map_or(self.time + 5.0, |job| expires(job));
            Some(Reservation { begins, ranks: ranks(&self.place(job, &nodes, self.down)?) })
        })?;
        let one_list = self.scheduler.queue_policies.is_none();
        Some(Reservation { ranks: if one_list { u8::MAX } else { found.ranks }, ..found })
    }
}
