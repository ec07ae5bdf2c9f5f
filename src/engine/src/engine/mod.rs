//! The state machine. "Rule N" is one of the rules in docs/operators.md.
//!
//! | Word | Meaning |
//! |---|---|
//! | tenant, leaver | a running job; one in CLEANUP |
//! | contender, backlog | a waiting job that others may not pass; the waiting standby jobs |
//! | dependent | a job in DEPEND, which an accounting limit may be holding back |
//! | lane | one of the scheduler's lists: one for each queue under Fluxion, otherwise one in all |
//! | ledger | what is running, stuck and promised on each node |
//! | survey | the instance's answers about what no callback reports |
//! | pass | one walk over the waiting jobs, after a survey |
//! | plan | the victims and the placement that will start one waiting job |
//! | earmark | marks a tenant on whose end a plan counts |
//! | doom | a victim's warning or end |
//! | claim | a lift or a hold of a waiting job's priority |
//! | guard | what the plans of one lane need from claims |
//! | gate | a dependency of ours, which keeps a job from a freed allowance |
//! | strike | one period's kills under `overkill` or `onekill` |

mod announce;
mod backfill;
mod blunt;
mod cap;
mod claim;
mod draft;
mod events;
mod explain;
mod fit;
mod gates;
mod guard;
mod inspect;
mod jobs;
mod limits;
mod pace;
mod pages;
mod pass;
mod plan;
mod revise;
mod serve;
mod stake;
mod status;
mod tend;
mod turns;
mod victims;
mod why;

pub use gates::GATE_PREFIX;

use crate::action::Action;
use crate::cluster::{Cluster, Inventory};
use crate::model::job_id::JobId;
use crate::record::{Event, Outcome, Record};
use crate::search::{Cheapest, Chooser};
use crate::settings::Settings;
use crate::survey::Survey;
use crate::view::Counters;
use jobs::{Doom, Job, JobMap, JobSet, Leaver, Tenant, Waiting};
use std::cell::Cell;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

/// Decides whom to preempt, and sees each decision through.
///
/// The host calls it in this order, over and over:
///
/// 1. `handle_*` and `set_*`, for whatever has happened. These only take note.
/// 2. [`Engine::poll_action`] until it returns None, carrying out each action before the next
///    call. The host may stop early to do other work, and may report events in between.
/// 3. [`Engine::poll_timeout`], for when to poll again if nothing else happens.
///
/// Times are seconds on any one clock that is not negative. If it steps back, the engine's time
/// stands still until it catches up.
pub struct Engine {
    settings: Settings,
    paused: bool,
    chooser: Box<dyn Chooser>,
    now: f64,

    cluster: Cluster,
    survey: Survey,
    jobs: JobMap<Job>,
    waiting: Waiting,
    tenants: JobMap<Tenant>,
    leavers: JobMap<Leaver>,
    /// Jobs whose history is still being read. No pass is made until there are none.
    unread: JobSet,

    pace: pace::Pace,
    pass: Option<pass::Pass>,
    /// A pass is under way, even while `pass` is lent out.
    passing: bool,
    /// Contenders that have come or moved during it, perhaps to a place that it had passed.
    latecomers: Vec<JobId>,
    /// By waiting job.
    plans: JobMap<plan::Plan>,
    /// Victims warned before a reload, which belong to no plan yet.
    orphans: Vec<JobId>,
    claims: claim::Claims,
    limits: limits::Limits,
    periods: blunt::Periods,
    /// The first job that the last pass could not serve, by lane.
    blockers: BTreeMap<Arc<str>, JobId>,
    /// How far into the future the memos written so far use up their rate.
    memos_booked_until: f64,
    /// When each kill within `max-kills-period` was made.
    recent_kills: VecDeque<f64>,

    actions: VecDeque<Action>,
    announcements: VecDeque<announce::Announcement>,
    reprieves: VecDeque<(JobId, Box<Doom>)>,
    /// Victims to be warned or ended, one at a time, so that each is checked at the last moment.
    warnings: VecDeque<JobId>,
    endings: VecDeque<JobId>,
    /// Likewise, the jobs for which the scheduler is to be nudged.
    nudges: VecDeque<JobId>,
    /// Counts the times that resources have come to be held, which can spoil a placement.
    holdings: u64,
    /// And the times that a job has given its own up, which can make a victim needless.
    releases: u64,
    counters: Counters,
    /// Nodes and jobs examined in this pass, which set the rest that follows it.
    work: Cell<usize>,
}

impl Engine {
    pub fn new(settings: Settings) -> Self {
        Self::with_chooser(settings, Box::new(Cheapest))
    }

    /// An engine that differs only in its choice of victims.
    pub fn with_chooser(settings: Settings, chooser: Box<dyn Chooser>) -> Self {
        Self {
            settings,
            paused: false,
            chooser,
            now: 0.0,
            cluster: Cluster::default(),
            survey: Survey::default(),
            jobs: JobMap::default(),
            waiting: Waiting::default(),
            tenants: JobMap::default(),
            leavers: JobMap::default(),
            unread: JobSet::default(),
            pace: pace::Pace::default(),
            pass: None,
            passing: false,
            latecomers: Vec::new(),
            plans: JobMap::default(),
            orphans: Vec::new(),
            claims: claim::Claims::default(),
            limits: limits::Limits::default(),
            periods: blunt::Periods::default(),
            blockers: BTreeMap::new(),
            memos_booked_until: f64::NEG_INFINITY,
            recent_kills: VecDeque::new(),
            actions: VecDeque::new(),
            announcements: VecDeque::new(),
            reprieves: VecDeque::new(),
            warnings: VecDeque::new(),
            endings: VecDeque::new(),
            nudges: VecDeque::new(),
            holdings: 0,
            releases: 0,
            counters: Counters::default(),
            work: Cell::new(0),
        }
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Plans under way stand, unless they were made by another handler or in another mode.
    pub fn set_settings(&mut self, now: f64, settings: Settings) {
        self.advance(now);
        let mode = |settings: &Settings| (settings.handler, settings.dry_run, settings.scope);
        if mode(&settings) != mode(&self.settings) {
            self.close_all_plans(Outcome::Interrupted);
        }
        self.settings = settings;
        self.pace.hurry();
    }

    pub fn is_paused(&self) -> bool {
        self.paused
    }

    /// Pausing reprieves every warned job and undoes every lift and hold.
    pub fn set_paused(&mut self, now: f64, paused: bool) {
        self.advance(now);
        self.paused = paused;
        if paused {
            self.close_all_plans(Outcome::Interrupted);
        }
        self.pace.hurry();
    }

    pub fn set_inventory(&mut self, inventory: Inventory) {
        self.cluster.set_inventory(inventory);
        self.pace.touch();
    }

    pub fn poll_action(&mut self, now: f64) -> Option<Action> {
        self.advance(now);
        if let Some(action) = self.next_queued() {
            return Some(action);
        }
        if self.pass.is_some() {
            self.continue_pass();
            return Some(Action::Yield);
        }
        self.tend_plans();
        self.next_queued().or_else(|| self.next_survey()).or_else(|| self.next_claim_change())
    }

    /// When [`Engine::poll_action`] next has something to do. A time in the past means now.
    pub fn poll_timeout(&self) -> Option<f64> {
        let busy = !self.actions.is_empty()
            || !self.announcements.is_empty()
            || !self.reprieves.is_empty()
            || !self.warnings.is_empty()
            || !self.endings.is_empty()
            || !self.nudges.is_empty()
            || self.claims.has_changes()
            || self.pass.is_some();
        let next = if busy { self.now } else { self.survey_due().min(self.pace.tend_at) };
        next.is_finite().then_some(next)
    }

    /// The last actions before the engine is dropped. Warnings stand, for its successor to
    /// take up; lifts, holds and gates do not.
    pub fn shut_down(mut self, now: f64) -> Vec<Action> {
        self.advance(now);
        while let Some(warning) = self.next_warning() {
            self.actions.push_back(warning);
        }
        self.plans.retain(|_, plan| !plan.is_in_grace());
        self.orphans.clear();
        self.close_all_plans(Outcome::Interrupted);
        self.open_all_gates();
        std::iter::from_fn(|| self.next_queued().or_else(|| self.next_claim_change())).collect()
    }

    /// Claims come before endings, so that what is freed is already spoken for. With no plan to
    /// guard they are only being undone, which can take a minute, and so that comes last of all.
    fn next_queued(&mut self) -> Option<Action> {
        let is_guarding = !self.claims.guards.is_empty();
        is_guarding
            .then(|| self.next_claim_change())
            .flatten()
            .or_else(|| self.next_announcement())
            .or_else(|| self.actions.pop_front())
            .or_else(|| self.next_reprieve())
            .or_else(|| self.next_warning())
            .or_else(|| self.next_ending())
            .or_else(|| self.actions.pop_front())
            .or_else(|| self.next_nudge())
    }

    fn advance(&mut self, now: f64) {
        self.now = self.now.max(now);
    }

    fn record(&mut self, event: Event) {
        self.actions.push_back(Action::Record(Box::new(Record::new(self.now, event))));
    }
}
