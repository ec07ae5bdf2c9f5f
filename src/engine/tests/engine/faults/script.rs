//! What a seed decides: the instance, its jobs, and the faults.

use super::accounting::BANKS;
use super::checks::Verdict;
use super::world::{Event, Job, Phase, World};
use crate::placing;
use crate::seeds::{one_in, pick};
use fastrand::Rng;
use killbot_engine::model::attributes::Wishes;
use killbot_engine::model::constraint::Constraint;
use killbot_engine::model::request::{Request, Shape};
use killbot_engine::model::resources::Amount;
use killbot_engine::settings::{Handler, Order, Scope};
use killbot_engine::{History, JobFacts, JobId, Policy, Scheduler, Settings, State};

/// How long faults strike, and how long things then have to come to rest.
const STORM: f64 = 60.0;
const CALM: f64 = 900.0;
const PRIORITIES: [u32; 5] = [8, 16, 16, 16, 24];
/// Longer than any run.
const AGES: f64 = 1e5;

fn any_settings(rng: &mut Rng) -> Settings {
    let blunt = pick(rng, &[Handler::Overkill, Handler::Onekill]);
    Settings {
        handler: if one_in(rng, 10) { blunt } else { Handler::Minkill },
        kill_after: pick(rng, &[0.0, 2.0, 10.0]),
        kill_repeat: pick(rng, &[10.0, 60.0]),
        dry_run: one_in(rng, 16),
        order: pick(rng, &[Order::LostWork, Order::Count, Order::Priority]),
        scope: if one_in(rng, 10) { Scope::Bank } else { Scope::Any },
        patience: pick(rng, &[0.0, 0.0, 20.0]),
        grace: pick(rng, &[0.0, 0.0, 5.0, 15.0]),
        plan_timeout: pick(rng, &[20.0, 40.0]),
        max_plans: rng.u32(1..4),
        max_kills: pick(rng, &[0, 0, 0, 1, 3]),
        max_kills_period: 30.0,
        ..Settings::default()
    }
}

impl World {
    pub fn write_script(&mut self) {
        let rng = &mut self.rng;
        let kinds = [Amount::new(2, 0), Amount::new(2, 0), Amount::new(4, 1)];
        self.capacities = (0..rng.usize(2..=4)).map(|_| pick(rng, &kinds)).collect();
        self.queues = match rng.u8(..4) {
            0 => vec![("".into(), u8::MAX)],
            1 => vec![("a".into(), 0b0101), ("b".into(), 0b1010)],
            2 => vec![("a".into(), 0b0011), ("b".into(), u8::MAX)],
            _ => vec![("a".into(), u8::MAX), ("b".into(), u8::MAX)],
        };
        let per_queue = rng.bool();
        self.scheduler = Scheduler {
            policy: pick(rng, &[Policy::FirstCome, Policy::Backfill]),
            queue_policies: per_queue.then(Default::default),
            whole_nodes: per_queue && one_in(rng, 4),
            reserves_for_all: false,
        };
        self.has_housekeeping = one_in(rng, 4);
        self.is_flaky = !one_in(rng, 4);
        self.limits = one_in(rng, 5).then(|| (rng.u32(1..4), rng.u32(2..6)));
        self.settings = any_settings(rng);
        self.trace(&(&self.capacities, &self.queues, &self.scheduler, self.limits, &self.settings));

        let (first_jobs, later_jobs, faults) =
            (self.rng.u8(2..6), self.rng.u8(2..9), self.rng.u8(..10));
        let load = pick(&mut self.rng, &[0.0, 0.0, 5.0]);
        self.after(load, Event::Load);
        for count in 0..first_jobs + later_jobs + faults {
            let delay = self.rng.f64() * if count < first_jobs { 1.0 } else { STORM };
            self.after(
                delay,
                if count < first_jobs + later_jobs { Event::Submit } else { Event::Fault },
            );
        }
        self.after(STORM, Event::Calm);
    }

    /// A request that the queue could satisfy, as Flux refuses others, and the ranks allowed.
    fn any_request(&mut self, queue_ranks: u8) -> (Request, u8) {
        let rng = &mut self.rng;
        loop {
            let each = Amount::new(rng.u32(1..=2), one_in(rng, 8).into());
            let shape = match rng.u8(..4) {
                0 => Shape::Slots { count: rng.u32(1..=3), each },
                kind => Shape::Nodes { count: pick(rng, &[1, 1, 2, 3]), each, exclusive: kind > 1 },
            };
            let allowed = queue_ranks & if one_in(rng, 6) { rng.u8(..) } else { u8::MAX };
            let mut nodes = placing::idle(&self.capacities);
            nodes.retain(|node| allowed >> node.rank & 1 == 1);
            let constraint = Constraint::Ranks(nodes.iter().map(|node| node.rank).collect());
            if placing::place(shape, false, nodes).is_some() {
                return (Request { constraint, ..Request::new(shape) }, allowed);
            }
        }
    }

    pub fn submit(&mut self) {
        let id = JobId(self.jobs.len() as u64);
        let (queue, ranks) = pick(&mut self.rng, &self.queues);
        let (request, allowed) = self.any_request(ranks);
        let (rng, shape) = (&mut self.rng, request.shape);
        let normal = one_in(rng, if id.0 < 3 { 8 } else { 2 });
        let runtime = if one_in(rng, 3) { 3.0 + 40.0 * rng.f64() } else { AGES };
        let facts = JobFacts {
            queue,
            bank: pick(rng, &[BANKS[0], BANKS[0], BANKS[1]]).into(),
            class: if normal { f64::INFINITY } else { pick(rng, &[0.0, 0.0, 0.0, 10.0, 30.0]) },
            time_limit: (!one_in(rng, 5)).then_some(runtime + 2.0),
            wishes: Wishes {
                grace: pick(rng, &[None, None, Some(0.0), Some(3.0)]),
                ..Wishes::default()
            },
            ..JobFacts::new(id, request)
        };
        let expedited = one_in(rng, 40);
        let priority = if expedited { u32::MAX } else { pick(rng, &PRIORITIES) };
        let mut job = Job {
            facts,
            shape,
            allowed,
            runtime,
            phase: Phase::Depend,
            since: self.time,
            own_priority: priority,
            priority,
            expedited,
            over_limit: false,
            shares: Vec::new(),
            history: History::default(),
        };
        job.over_limit = !self.is_within_limits(&job, Self::is_charged);
        self.trace(&job);
        self.note_upset(0.0);
        self.jobs.push(job);
        self.report_facts(id);
        self.enter(id, Phase::Depend, false);
        self.leave_depend_if_free(id);
    }

    /// How long a job's cleanup or housekeeping takes. Some stick for longer than a plan lasts.
    pub fn time_to_exit(&mut self) -> f64 {
        if !self.mishap(12) {
            return pick(&mut self.rng, &[0.01, 0.5, 3.0]);
        }
        // Housekeeping then gives the nodes back one by one.
        self.note_upset(72.0);
        70.0
    }

    fn any_job_in(&mut self, phase: Phase) -> Option<JobId> {
        let jobs = self.jobs_in(phase).filter(|job| !job.expedited);
        let ids: Vec<JobId> = jobs.map(|job| job.facts.id).collect();
        self.rng.choice(ids)
    }

    pub fn strike(&mut self) -> Verdict {
        if !self.stormy {
            return Ok(());
        }
        match self.rng.u8(..16) {
            0..4 if self.engine.is_some() => {
                let (crashes, delay) =
                    (one_in(&mut self.rng, 4), pick(&mut self.rng, &[0.0, 0.1, 4.0]));
                self.trace(&if crashes { "crash" } else { "unload" });
                self.after(delay, Event::Load);
                if crashes { self.crash() } else { self.unload()? }
            }
            4 | 5 => self.down ^= 1 << self.rng.usize(..self.capacities.len()),
            6 => {
                let (queue, _) = pick(&mut self.rng, &self.queues);
                self.note_new_order();
                if !self.stopped.remove(&queue) {
                    self.stopped.insert(queue);
                }
            }
            7 => self.skew += 10.0 * self.rng.f64(),
            8 => self.time += 30.0 * self.rng.f64(),
            9 => {
                self.paused = !self.paused;
                self.report_settings();
            }
            10 => {
                self.settings = any_settings(&mut self.rng);
                self.note_new_settings();
                self.report_settings();
            }
            _ => self.disturb_a_job(),
        }
        self.note_upset(self.skew);
        self.trace(&("fault", self.down, &self.stopped, self.skew, self.paused));
        self.wake_scheduler();
        Ok(())
    }

    fn disturb_a_job(&mut self) {
        let phase = pick(&mut self.rng, &[Phase::Depend, Phase::Sched, Phase::Sched, Phase::Run]);
        let Some(id) = self.any_job_in(phase) else { return };
        match (self.rng.u8(..5), phase) {
            (0 | 1, Phase::Sched) => {
                let priority = pick(&mut self.rng, &[0, 8, 16, 24]);
                self.reprioritize(id, priority);
            }
            (2, Phase::Sched) => self.move_to_any_queue(id),
            (0..3, Phase::Run) => {
                self.job_mut(id).history.checkpoint = Some(self.clock());
                self.tell(|engine, now| engine.handle_checkpoint(now, id));
            }
            _ => self.stop(id, true),
        }
    }

    /// As `flux update` does, this sends the job through PRIORITY again.
    fn move_to_any_queue(&mut self, id: JobId) {
        let (queue, ranks) = pick(&mut self.rng, &self.queues);
        let (request, allowed) = self.any_request(ranks);
        let job = self.job_mut(id);
        (job.shape, job.allowed, job.priority) = (request.shape, allowed, job.own_priority);
        (job.facts.queue, job.facts.request) = (queue, Ok(request.into()));
        self.note_new_order();
        self.trace(self.job(id));
        self.report_facts(id);
        self.tell(|engine, now| engine.handle_state(now, id, State::Priority));
        self.report_state(id, false);
    }

    /// Faults stop, and so does whatever would excuse the engine from serving a job.
    pub fn calm(&mut self) {
        (self.stormy, self.paused, self.ends) = (false, false, self.time + CALM);
        self.settings = Settings {
            handler: Handler::Minkill,
            dry_run: false,
            scope: Scope::Any,
            kill_repeat: 60.0,
            max_plans: u32::MAX,
            max_kills: 0,
            ..self.settings.clone()
        };
        self.note_new_settings();
        self.report_settings();
        if !self.stopped.is_empty() {
            self.note_new_order();
        }
        if !one_in(&mut self.rng, 10) {
            self.down = 0;
            self.stopped.clear();
        }
        self.wake_scheduler();
    }
}
