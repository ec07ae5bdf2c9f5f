//! The preemption engine: events in, actions out, with no I/O and no clock.
//!
//! The plugin and the simulator both drive [`Engine`]. docs/architecture.md has the design.

#![forbid(unsafe_code)]

mod action;
mod cluster;
mod cost;
mod engine;
mod job;
pub mod model;
pub mod preview;
mod reason;
pub mod record;
pub mod search;
pub mod settings;
pub mod stored;
mod survey;
pub mod view;

pub use action::Action;
pub use cluster::Inventory;
pub use engine::{Engine, GATE_PREFIX};
pub use job::{Allocation, History, JobFacts, State, Warning};
pub use model::job_id::JobId;
pub use reason::Reason;
pub use settings::Settings;
pub use survey::{Housekeeping, LimitSurvey, Policy, Query, Scheduler, Survey};
