// SPDX-License-Identifier: LGPL-3.0-only

//! The safe glue: callbacks become the engine's events, and its actions become calls to Flux.
//!
//! Callbacks only take note and arm the timer; the timer's turn does the work. Calls that change
//! a job re-enter the plugin, so no `RefCell` here is borrowed across one, or across an await.
//!
//! Each part owns its state, and imports only from the groups listed before its own. So the `Rc`s
//! between parts form no cycle, and an unload frees them all.

mod answers;
mod caps;
mod clock;
mod decode;
mod dependency;
mod depths;
mod detour;
mod faults;
mod log;
mod lookups;
mod pacer;
mod runs;
mod widening;

mod context;

mod admission;
mod config;
mod debts;
mod down;
mod estimates;
mod eventlog;
mod fate;
mod gates;
mod hazard;
mod prologs;
mod steering;

mod latest;
mod store;
mod warnings;

mod defaults;
mod guest_log;
mod work;

mod followers;
mod history;
mod notices;
mod orders;
mod place;
mod pokes;
mod priorities;

mod signals;
mod singletons;

mod requeue;
mod survey;

mod creation;
mod following;
mod status;
mod tracker;
mod window;

mod actions;
mod services;

mod killbot;

#[cfg(test)]
#[path = "../../t/cargo/replay.rs"]
mod replay;

pub use killbot::Killbot;
