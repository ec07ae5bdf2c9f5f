// SPDX-License-Identifier: LGPL-3.0-only

//! The preemption engine: events in, actions out, with no I/O and no clock.
//!
//! The plugin and the simulator both drive [`Engine`]. docs/architecture.md has the design.

#![forbid(unsafe_code)]

// What hosts and the engine exchange.
mod action;
mod job;
pub mod model;
mod reason;
pub mod record;
pub mod settings;
pub mod stored;
mod survey;
pub mod view;

// The parts. docs/architecture.md gives the order in which they may import each other.
mod accounting;
mod audit;
mod claims;
mod driver;
mod engine;
mod explanations;
mod holds;
mod pace;
mod planner;
mod policy;
mod preemption;
pub mod preview;
mod report;
mod scheduler;
pub mod search;
mod state;

pub use action::Action;
pub use engine::Engine;
pub use job::{Allocation, Eviction, History, JobFacts, State, Warning};
pub use model::job_id::JobId;
pub use reason::{Hold, HoldCause, Reason, Refusal};
pub use settings::Settings;
pub use state::Inventory;
pub use stored::GATE_PREFIX;
pub use survey::{
    Depths, Groups, Housekeeping, LimitSurvey, Policy, Query, Scheduler, SchedulerDetails, Survey,
};
