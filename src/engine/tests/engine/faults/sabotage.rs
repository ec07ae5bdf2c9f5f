// SPDX-License-Identifier: LGPL-3.0-only

//! Deliberate bugs between the engine and the world, which show that each rule can be broken.

use super::checks::Rule;
use super::job::{Job, Phase};
use super::script::Size;
use super::world::World;
use killbot_engine::model::request::Request;
use killbot_engine::settings::Scope;
use killbot_engine::stored::Mark;
use killbot_engine::{Action, History, JobFacts, Settings};
use std::collections::VecDeque;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sabotage {
    None,
    HalvePromises,
    CallLaterJobsNormal,
    CallAllJobsNormal,
    HideConstraints,
    HidePause,
    HideKillCap,
    HideUserKillCap,
    HideTiers,
    HideShares,
    DoubleShares,
    CallRunningJobsBorrowed,
    HideGrace,
    HideKillAfter,
    HideScope,
    HideJobEnds,
    ShortenDeadlinesOnReload,
    ForgetWarningsOnReload,
    DropReprieves,
    DropRestores,
    DropUngates,
    DropHolds,
    DropRequeues,
    DropUnsteers,
    SteerEveryHeldJob,
    ForceOrders,
    LiftStandby,
    HoldEveryThirdJob,
    EndAnotherJobToo,
    WarnTwice,
    ForgetWarnedJobs,
    ReprioritizeAtEachSurvey,
    NeverRunDry,
    AlwaysWake,
    Panic,
}

/// A new rule does not compile until it has a sabotage.
pub fn sabotages_of(rule: Rule) -> &'static [Sabotage] {
    use Sabotage as S;
    match rule {
        Rule::Class => &[S::CallLaterJobsNormal, S::HideTiers],
        Rule::TierNeverPasses => &[S::HideTiers],
        Rule::OnlyBorrowers | Rule::SharesRest => &[S::CallRunningJobsBorrowed],
        Rule::OnlyForEntitled => &[S::DoubleShares],
        Rule::EntitledServed => &[S::HideShares],
        Rule::UserKillCap => &[S::HideUserKillCap],
        Rule::Promise => &[S::HalvePromises],
        Rule::PromiseAfterProlog | Rule::NoEndInProlog | Rule::Needless => &[S::EndAnotherJobToo],
        Rule::Pressure => &[S::HidePause],
        Rule::KillAfter => &[S::HideKillAfter],
        Rule::Scope => &[S::HideScope],
        Rule::FitBeforeKill => &[S::HideConstraints],
        Rule::KillCap => &[S::HideKillCap],
        Rule::Grace => &[S::HideGrace, S::ShortenDeadlinesOnReload],
        Rule::OneWarning => &[S::ForgetWarningsOnReload],
        Rule::WarningsEnd => &[S::DropReprieves],
        Rule::VictimRequeued => &[S::DropRequeues],
        Rule::ReprievedRequeued => &[S::ForgetWarnedJobs],
        Rule::NotInVain | Rule::NotTakenBack => &[S::DropHolds],
        Rule::Order | Rule::NoNeedlessHold => &[S::HoldEveryThirdJob],
        Rule::ConstraintsRestored => &[S::DropUnsteers],
        Rule::SteeringIsSafe => &[S::SteerEveryHeldJob],
        Rule::OrderKept => &[S::ForceOrders, S::HidePause],
        Rule::StandbyNeverPasses => &[S::LiftStandby],
        Rule::NotStarved | Rule::Service => &[S::CallAllJobsNormal],
        Rule::StablePlan | Rule::NoRepeatedWarning => &[S::WarnTwice],
        Rule::Rest => &[S::ReprioritizeAtEachSurvey],
        Rule::PrioritiesRestored => &[S::DropRestores],
        Rule::GatesOpen => &[S::DropUngates],
        Rule::Ledger => &[S::HideJobEnds],
        Rule::RunsDry => &[S::NeverRunDry],
        Rule::Sleeps => &[S::AlwaysWake],
        Rule::NoPanic => &[S::Panic],
    }
}

impl Sabotage {
    /// Of the worlds in which it matters.
    pub fn size(self) -> Size {
        match self {
            Self::HideTiers | Self::HideUserKillCap | Self::DropUnsteers => Size::Tiered,
            Self::HideShares | Self::DoubleShares | Self::CallRunningJobsBorrowed => Size::Shared,
            _ => Size::Small,
        }
    }

    pub fn settings(self, world: &World) -> Settings {
        let mut settings = world.plugin.settings.clone();
        for queue in
            world.cluster.queues.iter().filter(|it| it.tier.is_some() && self != Self::HideTiers)
        {
            settings.queues.entry(queue.name.to_string()).or_default().tier = queue.tier;
        }
        let share = |percent: f64| match self {
            Self::HideShares => 0.0,
            Self::DoubleShares => 2.0 * percent,
            _ => percent,
        };
        for queue in world.cluster.queues.iter().filter(|it| it.share.is_some()) {
            settings.queues.entry(queue.name.to_string()).or_default().share =
                queue.share.map(share);
        }
        for &(bank, percent) in &world.cluster.bank_shares {
            settings.banks.entry(bank.into()).or_default().share = Some(share(percent));
        }
        match self {
            Self::HideKillCap => settings.max_kills = 0,
            Self::HideUserKillCap => settings.max_kills_per_user = 0,
            Self::HideGrace => settings.grace = 0.0,
            Self::HideKillAfter => settings.kill_after /= 2.0,
            Self::HideScope => settings.scope = Scope::Any,
            _ => {}
        }
        settings
    }

    pub fn facts(self, job: &Job) -> JobFacts {
        let mut facts = job.facts.clone();
        match self {
            Self::HalvePromises => facts.class /= 2.0,
            Self::CallLaterJobsNormal if job.id().0 > 4 => facts.class = f64::INFINITY,
            Self::CallAllJobsNormal => facts.class = f64::INFINITY,
            Self::CallRunningJobsBorrowed if job.phase == Phase::Run => {
                (facts.queue, facts.bank) = Default::default()
            }
            Self::HideConstraints => facts.request = Ok(Request::new(job.demand.shape).into()),
            _ => {}
        }
        facts
    }

    pub fn history(self, job: &Job) -> History {
        let mut history = job.history.clone();
        match (self, &mut history.warning) {
            (Self::ForgetWarningsOnReload, warning) => *warning = None,
            (Self::ShortenDeadlinesOnReload, Some(warning)) => warning.deadline -= 5.0,
            _ => {}
        }
        history
    }

    /// Whether a mark reaches the eventlog.
    pub fn keeps(self, mark: &Mark) -> bool {
        !matches!(
            (self, mark),
            (Self::DropRequeues | Self::ForgetWarnedJobs, Mark::Preempted { .. })
                | (Self::ForgetWarnedJobs, Mark::Warned(_))
        )
    }

    /// The priority that a job gets when the engine wants it to have this one.
    pub fn priority(self, job: &Job, wanted: u32) -> u32 {
        match self {
            _ if job.expedited || job.own_priority == 0 => wanted,
            Self::DropRestores if wanted == job.own_priority => job.priority,
            Self::DropHolds if wanted == 0 => job.own_priority,
            Self::LiftStandby if job.is_standby() => 99,
            Self::HoldEveryThirdJob if job.id().0 % 3 == 2 => 0,
            _ => wanted,
        }
    }

    /// Adds to `actions` what becomes of one of the engine's.
    pub fn pass_on(self, world: &World, action: Action, actions: &mut VecDeque<Action>) {
        match (self, &action) {
            (Self::DropReprieves, Action::Reprieve { .. })
            | (Self::DropUngates, Action::Ungate { .. })
            | (Self::DropUnsteers, Action::Unsteer { .. }) => {}
            (Self::SteerEveryHeldJob, &Action::SetPriority { job, priority: 0 }) => {
                actions.extend([action, Action::Steer { job, avoid: [0].into_iter().collect() }]);
            }
            (_, &Action::SetPriority { job, priority }) => {
                let priority = self.priority(world.job(job), priority);
                actions.push_back(Action::SetPriority { job, priority });
            }
            (Self::EndAnotherJobToo, &Action::End { job, waiter }) => {
                let running = world.jobs_in(Phase::Run);
                let mut others = running.filter(|other| other.id() != job);
                let other = others.find(|other| world.job(waiter).may_displace(other));
                actions.push_back(action);
                actions.extend(other.map(|other| Action::End { job: other.id(), waiter }));
            }
            (Self::WarnTwice | Self::ForgetWarnedJobs, &Action::Warn { job, warning, .. }) => {
                actions.extend([action.clone(), Action::Reprieve { job, waiter: warning.waiter }]);
                actions.extend((self == Self::WarnTwice).then_some(action));
            }
            (Self::ReprioritizeAtEachSurvey, Action::Survey(_)) => {
                let again =
                    |job: &Job| Action::SetPriority { job: job.id(), priority: job.priority };
                actions.extend(world.in_line().next().map(again));
                actions.push_back(action);
            }
            _ => actions.push_back(action),
        }
    }
}
