//! Deliberate bugs between the engine and the world, which show that each check can fail.

use super::checks::Rule;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sabotage {
    HalvePromises,
    CallEveryWaiterNormal,
    HideConstraints,
    HidePause,
    HideKillCap,
    HideGrace,
    ShortenDeadlinesOnReload,
    ForgetWarningsOnReload,
    DropReprieves,
    DropRestores,
    DropUngates,
    LiftToTheTop,
    DropHolds,
    DropEnds,
    HideJobEnds,
    NeverRunDry,
    AlwaysWake,
    Panic,
}

pub const CAUGHT_BY: [(Sabotage, Rule); 18] = [
    (Sabotage::HalvePromises, Rule::Promise),
    (Sabotage::CallEveryWaiterNormal, Rule::Class),
    (Sabotage::HideConstraints, Rule::FitBeforeKill),
    (Sabotage::HidePause, Rule::Pressure),
    (Sabotage::HideKillCap, Rule::KillCap),
    (Sabotage::HideGrace, Rule::Grace),
    (Sabotage::ShortenDeadlinesOnReload, Rule::Grace),
    (Sabotage::ForgetWarningsOnReload, Rule::OneWarning),
    (Sabotage::DropReprieves, Rule::WarningsEnd),
    (Sabotage::DropRestores, Rule::ClaimsEnd),
    (Sabotage::DropUngates, Rule::GatesOpen),
    (Sabotage::LiftToTheTop, Rule::Order),
    (Sabotage::DropHolds, Rule::NotInVain),
    (Sabotage::DropEnds, Rule::Service),
    (Sabotage::HideJobEnds, Rule::Ledger),
    (Sabotage::NeverRunDry, Rule::RunsDry),
    (Sabotage::AlwaysWake, Rule::Sleeps),
    (Sabotage::Panic, Rule::NoPanic),
];
