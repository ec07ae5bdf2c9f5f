//! The rules, judged from the world's own state and never from the engine's.

use super::world::{Job, Phase, World};
use killbot_engine::model::request::{Request, Shape};
use killbot_engine::model::resources::Amount;
use killbot_engine::settings::Handler;
use killbot_engine::{Action, JobFacts, JobId, Policy, State, Warning};
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// A job that only the engine is told of.
pub const PROBE: JobId = JobId(u64::MAX);
/// Rounding, in sums of times.
const INSTANT: f64 = 1e-6;
/// A warning may go out this long after its grace began.
const WARNING_DELAY: f64 = 0.25;
/// Ample for a victim to exit and its nodes to come back.
const HANDOVER: f64 = 15.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rule {
    /// No job is ended before it has run for its `preemptible-after`.
    Promise,
    /// A job is warned or ended only for one of a greater class.
    Class,
    /// Only for a job that still waits and is not held, and never when paused or in a dry run.
    Pressure,
    /// Only for a job that could fit.
    FitBeforeKill,
    KillCap,
    /// A victim has all the grace that it was due.
    Grace,
    OneWarning,
    /// A warned job is ended or reprieved.
    WarningsEnd,
    /// Nothing stays lifted or held.
    ClaimsEnd,
    GatesOpen,
    /// A lifted job passes no job that outranks it, unless that is standby.
    Order,
    /// Unless something unforeseen happens, a job for which another was ended soon starts.
    NotInVain,
    /// Every job that can be served is.
    Service,
    /// The engine's idea of what is free is true.
    Ledger,
    RunsDry,
    Sleeps,
    NoPanic,
}

#[derive(Debug)]
pub struct Violation {
    pub rule: Rule,
    #[expect(dead_code, reason = "it is read in traces")]
    pub job: Option<JobId>,
}

pub type Verdict = Result<(), Violation>;
pub type Tally = BTreeMap<&'static str, u64>;

#[derive(Default)]
pub struct Checks {
    pub tally: Tally,
    /// When each kill under the present settings was made.
    kills: Vec<f64>,
    /// When the settings last changed. Plans made before then stand.
    settings_changed: f64,
    /// For each warned job, when its grace ends, and in which load it was warned.
    graces: BTreeMap<JobId, (f64, u32)>,
    /// When each waiting job's latest plan was decided.
    decided: BTreeMap<JobId, f64>,
    /// Until when the latest fault or submission lasts.
    upset_until: f64,
    /// Jobs that must start by a time, because others were ended for them.
    owed: Vec<(JobId, f64)>,
    /// Until when the engine may not have caught up with a change in the jobs' order.
    reordered_until: f64,
    /// A job has come into line since the engine last ran dry.
    pub unanswered_arrival: bool,
}

fn require(holds: bool, rule: Rule, job: &Job) -> Verdict {
    if holds { Ok(()) } else { Err(Violation { rule, job: Some(job.facts.id) }) }
}

fn outranks(job: &Job, other: &Job) -> bool {
    (Reverse(job.own_priority), job.facts.id) < (Reverse(other.own_priority), other.facts.id)
}

/// Whether `other` would be there still, if all that `waiter` may displace were gone.
fn outlasts(other: &Job, waiter: &Job) -> bool {
    other.phase == Phase::Run && other.facts.class >= waiter.facts.class
}

impl World {
    fn count(&mut self, what: &'static str) {
        *self.checks.tally.entry(what).or_default() += 1;
    }

    pub fn note_upset(&mut self, lasting: f64) {
        self.checks.upset_until = self.checks.upset_until.max(self.time + lasting);
        self.checks.owed.clear();
    }

    /// Surveys may be lost meanwhile.
    pub fn note_new_order(&mut self) {
        self.checks.reordered_until = self.time + 100.0;
    }

    /// The engine cannot foresee the priority of a job that flux-accounting lets go.
    pub fn note_arrival(&mut self, id: JobId) {
        self.checks.unanswered_arrival = true;
        let job = self.job(id);
        let has_plan = self.checks.owed.iter().any(|owed| owed.0 == id);
        if !has_plan && (!job.facts.is_standby() || job.expedited) {
            self.note_upset(0.0);
        }
    }

    pub fn check_handovers(&self) -> Verdict {
        self.checks.owed.iter().try_for_each(|&(id, by)| {
            require(
                self.time <= by || self.job(id).phase >= Phase::Run,
                Rule::NotInVain,
                self.job(id),
            )
        })
    }

    pub fn note_kill(&mut self, waiter: JobId) {
        let foreseen =
            self.checks.decided.get(&waiter).is_some_and(|&time| time > self.checks.upset_until);
        // Flux lets nothing hold an expedited job.
        let unstoppable =
            self.jobs_in(Phase::Sched).any(|job| job.expedited && job.facts.id != waiter);
        if foreseen && !unstoppable && self.settings.handler == Handler::Minkill {
            self.count("handover");
            self.checks.owed.push((waiter, self.time + HANDOVER));
        }
        self.checks.kills.push(self.time);
    }

    /// No job may pass a better one, even to reach what was freed for it.
    fn give_way_to(&mut self, better: JobId) {
        let job = |id: JobId| &self.jobs[id.0 as usize];
        self.checks.owed.retain(|&(id, _)| !outranks(job(better), job(id)));
    }

    /// A job that ends by itself may make room for a better job than those that are owed a start.
    pub fn note_finish(&mut self) {
        let in_line = self.jobs_in(Phase::Sched).filter(|job| !job.facts.is_standby());
        let is_owed = |id: &JobId| self.checks.owed.iter().any(|owed| owed.0 == *id);
        let others: Vec<JobId> =
            in_line.map(|job| job.facts.id).filter(|id| !is_owed(id)).collect();
        others.into_iter().for_each(|id| self.give_way_to(id));
    }

    pub fn note_new_settings(&mut self) {
        self.note_upset(0.0);
        self.checks.kills.clear();
        self.checks.settings_changed = self.time;
        self.trace(&self.settings);
    }

    pub fn check_action(&mut self, action: &Action) -> Verdict {
        match *action {
            Action::End { job, waiter } => {
                self.count("end");
                if self.checks.graces.get(&job).is_some_and(|grace| grace.1 < self.loads) {
                    self.count("end after reload");
                }
                self.check_end(self.job(job), self.job(waiter))?;
            }
            Action::Warn { job, warning, .. } => {
                self.count("warn");
                self.check_warning(self.job(job), warning)?;
                let due = self.job(job).facts.wishes.grace.unwrap_or(f64::INFINITY);
                let due = if self.is_new_plan(warning.waiter) {
                    due.min(self.settings.grace)
                } else {
                    0.0
                };
                let ends = (self.time + due - WARNING_DELAY).max(warning.deadline);
                self.checks.graces.insert(job, (ends, self.loads));
            }
            Action::Reprieve { job, .. } => {
                self.count("reprieve");
                self.checks.graces.remove(&job);
            }
            Action::SetPriority { job, priority: 0 } if self.job(job).own_priority > 0 => {
                self.count("hold")
            }
            Action::SetPriority { job, priority } if priority > self.job(job).own_priority => {
                self.count("lift")
            }
            Action::Gate { .. } => self.count("gate"),
            Action::Record(ref record) => {
                if let killbot_engine::record::Event::Decision { id, .. } = record.event {
                    self.checks.decided.insert(id.waiter, id.decided);
                    self.give_way_to(id.waiter);
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Whether the job's plan was made under the present settings.
    fn is_new_plan(&self, waiter: JobId) -> bool {
        self.checks.decided.get(&waiter).is_none_or(|&time| time > self.checks.settings_changed)
    }

    fn check_warning(&self, victim: &Job, warning: Warning) -> Verdict {
        require(victim.facts.class < self.job(warning.waiter).facts.class, Rule::Class, victim)?;
        require(victim.history.warning.is_none(), Rule::OneWarning, victim)
    }

    fn check_end(&self, victim: &Job, waiter: &Job) -> Verdict {
        let (settings, now) = (&self.settings, self.time + INSTANT);
        require(
            victim.phase == Phase::Run && victim.since + victim.facts.class <= now,
            Rule::Promise,
            victim,
        )?;
        require(victim.facts.class < waiter.facts.class, Rule::Class, victim)?;
        let waits = waiter.phase <= Phase::Sched && waiter.own_priority > 0;
        require(waits && !self.paused && !settings.dry_run, Rule::Pressure, victim)?;
        if settings.handler == Handler::Minkill {
            let nodes = self.nodes(|other| outlasts(other, waiter));
            require(self.place(waiter, &nodes, 0).is_some(), Rule::FitBeforeKill, victim)?;
        }
        let is_new = self.is_new_plan(waiter.facts.id);
        let recent =
            self.checks.kills.iter().filter(|&&time| time + settings.max_kills_period > now);
        let within_cap = settings.max_kills == 0 || recent.count() < settings.max_kills as usize;
        require(within_cap || !is_new, Rule::KillCap, victim)?;
        let had_grace = match self.checks.graces.get(&victim.facts.id) {
            Some(&(ends, _)) => ends <= now,
            None => !is_new || settings.grace == 0.0 || victim.facts.wishes.grace == Some(0.0),
        };
        require(had_grace, Rule::Grace, victim)
    }

    pub fn check_start(&self, id: JobId) -> Verdict {
        let job = self.job(id);
        let lane = self.lane_of(job);
        let excused = self.checks.unanswered_arrival || self.time < self.checks.reordered_until;
        if excused
            || job.priority <= job.own_priority
            || self.scheduler.policy_of(lane) == Policy::Backfill
        {
            return Ok(());
        }
        let passed = |other: &Job| {
            self.is_in_line(other)
                && self.lane_of(other) == lane
                && !other.facts.is_standby()
                && outranks(other, job)
        };
        require(!self.jobs.iter().any(passed), Rule::Order, job)
    }

    pub fn check_unloaded(&self) -> Verdict {
        self.check_claims_ended()?;
        // It cannot know of a gate left by a crash until it has read the job's history.
        let mut waiting = self.jobs_in(Phase::Depend).filter(|_| self.unread == 0);
        waiting.try_for_each(|job| require(job.history.gate.is_none(), Rule::GatesOpen, job))
    }

    fn check_claims_ended(&self) -> Verdict {
        let mut waiting = self.jobs_in(Phase::Sched);
        waiting.try_for_each(|job| require(job.priority == job.own_priority, Rule::ClaimsEnd, job))
    }

    pub fn check_at_rest(&mut self) -> Verdict {
        for job in &self.jobs {
            match job.phase {
                Phase::Depend => self.check_dependent(job)?,
                Phase::Sched => require(!self.can_be_served(job), Rule::Service, job)?,
                Phase::Run => require(job.history.warning.is_none(), Rule::WarningsEnd, job)?,
                _ => {}
            }
        }
        self.submit_probe()?;
        // A job that has room and does not start is given a new plan from time to time.
        for _ in 0..10 {
            if self.check_claims_ended().and_then(|()| self.check_ledger()).is_ok() {
                return Ok(());
            }
            self.ends += self.settings.plan_timeout;
            self.run_to_rest()?;
        }
        self.check_claims_ended()?;
        self.check_ledger()
    }

    fn fits_after_kills(&self, job: &Job) -> bool {
        self.place(job, &self.nodes(|other| outlasts(other, job)), self.down).is_some()
    }

    /// It fits once lesser jobs are gone, and no better job waits for its list or its nodes.
    fn can_be_served(&self, job: &Job) -> bool {
        // Where no job is in its way, another list's reservation is the scheduler's own affair.
        let has_room = self.place(job, &self.nodes(|_| true), self.down).is_some();
        let reserves = |other: &Job| {
            has_room
                && self.scheduler.policy == Policy::Backfill
                && self.lane_of(other) != self.lane_of(job)
        };
        let is_ahead = |other: &Job| {
            let contends =
                self.lane_of(other) == self.lane_of(job) || other.allowed & job.allowed != 0;
            let counts = !other.facts.is_standby() || other.expedited;
            self.is_in_line(other)
                && counts
                && contends
                && (outranks(other, job) || reserves(other))
        };
        self.is_in_line(job)
            && !job.facts.is_standby()
            && self.fits_after_kills(job)
            && !self.jobs.iter().any(is_ahead)
    }

    fn check_dependent(&self, job: &Job) -> Verdict {
        // A gate rightly stays while opening it would overrun a limit.
        let admitted = |other: &Job| matches!(other.phase, Phase::Sched | Phase::Run);
        let must_open = job.over_limit || self.is_within_limits(job, admitted);
        require(job.history.gate.is_none() || !must_open, Rule::GatesOpen, job)?;

        let is_ahead = |other: &Job| match other.phase {
            Phase::Depend => {
                other.facts.bank == job.facts.bank
                    && other.facts.id < job.facts.id
                    && !other.facts.is_standby()
            }
            Phase::Sched => !other.facts.is_standby() || other.expedited,
            _ => false,
        };
        let servable = job.over_limit
            && !job.facts.is_standby()
            && !self.stopped.contains(&job.facts.queue)
            && !self.is_within_limits(job, Self::is_charged)
            && self.is_within_limits(job, |other| outlasts(other, job))
            && self.fits_after_kills(job);
        require(!servable || self.jobs.iter().any(is_ahead), Rule::Service, job)
    }

    /// A job too large to serve, which makes the engine bring its ledger up to date.
    fn submit_probe(&mut self) -> Verdict {
        let probe = Request::new(Shape::Slots { count: 1000, each: Amount::new(1, 0) });
        self.tell(|engine, now| {
            engine.handle_job(now, JobFacts::new(PROBE, probe));
            engine.handle_state(now, PROBE, State::Sched { priority: 1, expedited: false });
        });
        self.ends = self.time + self.settings.kill_after + 2.0;
        self.run_to_rest()
    }

    fn check_ledger(&mut self) -> Verdict {
        let nodes = self.nodes(|_| true);
        let sites =
            self.tell(|engine, now| engine.problem_for(now, PROBE)).flatten().unwrap().sites;
        let agrees = sites.iter().all(|site| site.free == nodes[site.rank.unwrap() as usize].free);
        if agrees { Ok(()) } else { Err(Violation { rule: Rule::Ledger, job: None }) }
    }
}
