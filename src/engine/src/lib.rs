//! The preemption engine.

#![forbid(unsafe_code)]
