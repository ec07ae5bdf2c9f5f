//! Replays a job history through the engine that the plugin runs.

#![forbid(unsafe_code)]

pub mod account;
pub mod backlog;
pub mod cluster;
pub mod figures;
pub mod kills;
pub mod outcome;
pub mod peers;
pub mod policy;
pub mod recommend;
pub mod replay;
pub mod report;
pub mod study;
pub mod synthetic;
pub mod text;
pub mod totals;
pub mod trace;
pub mod verdict;
pub mod workload;
