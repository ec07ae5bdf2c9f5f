// SPDX-License-Identifier: LGPL-3.0-only

//! The names of the rules. Each is stated exactly by the checker that judges it.

macro_rules! rules {
    ($($rule:ident),* $(,)?) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Rule { $($rule),* }

        impl Rule {
            pub const ALL: &[Self] = &[$(Self::$rule),*];
        }
    };
}

rules! {
    // `victims`, `pressure`, `scope`, `cap` and `needless`
    Class, Promise, PromiseAfterProlog, NoEndInProlog, OrderKept,
    Pressure, KillAfter, FitBeforeKill, Scope, KillCap, UserKillCap, Needless,
    // `warnings` and `requeue`
    Grace, OneWarning, WarningsEnd, VictimRequeued, ReprievedRequeued,
    // `handover`, `order`, `standby` and `starvation`
    NotInVain, NotTakenBack, Order, StandbyNeverPasses, TierNeverPasses, NotStarved,
    // `shares`, and `service`
    OnlyBorrowers, OnlyForEntitled, SharesRest, EntitledServed,
    // `holds` and `steering`
    NoNeedlessHold, SteeringIsSafe,
    // `rest`, `leftovers`, `service` and `ledger`
    StablePlan, NoRepeatedWarning, Rest,
    PrioritiesRestored, ConstraintsRestored, GatesOpen, Service, Ledger,
    // The simulation's loop: polling ends, the next poll is later and not one of thousands, and
    // nothing panics. A run cannot go on from these.
    RunsDry, Sleeps, NoPanic,
}
