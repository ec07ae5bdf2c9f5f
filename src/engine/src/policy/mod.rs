// SPDX-License-Identifier: LGPL-3.0-only

//! The site's rules, as pure functions of jobs, settings and the time.

pub mod cap;
pub mod cost;
pub mod displacement;
pub mod patience;
pub mod timing;
