//! Replays a job history through the engine that the plugin runs.

#![forbid(unsafe_code)]

pub mod trace;
