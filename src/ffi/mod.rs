// SPDX-License-Identifier: LGPL-3.0-only

//! The boundary with Flux, and all of the plugin's unsafe code.
//!
//! The `SAFETY` comments rest on three invariants, which docs/architecture.md explains:
//!
//! - **One thread.** Flux calls us only on the job manager's thread. No type here is `Send`.
//! - **Live host.** Every [`Host`], `Reply` and [`Request`] is owned by the plugin's state or
//!   its tasks, and those are dropped while Flux is still destroying the plugin.
//! - **No unwinding.** Every call from Flux passes through `barrier`.

mod args;
mod barrier;
mod entry;
mod host;
mod json;
mod reply;
mod request;
mod sys;
mod tasks;

pub use args::{Args, JobHeader, JobState};
pub use barrier::Observer;
pub use entry::{Plugin, Service, install};
pub use host::{Host, Level};
pub use json::Json;
pub use reply::{Credential, KvsChange};
pub use request::Request;
pub use sys::flux_plugin_t;

use std::ffi::{CStr, CString, c_char, c_int};
use std::io;

/// Text for C. A NUL would cut it short, so it becomes a space.
fn c_text(text: &str) -> CString {
    CString::new(text.replace('\0', " ")).unwrap_or_default()
}

/// As [`c_text`], for a call that would cut longer text in the middle of a character.
fn c_text_within(text: &str, bytes: usize) -> CString {
    c_text(within(text, bytes))
}

/// As many whole characters from the start of `text` as fit in `bytes`.
pub fn within(text: &str, bytes: usize) -> &str {
    (0..=bytes.min(text.len())).rev().find_map(|end| text.get(..end)).unwrap_or_default()
}

/// # Safety
///
/// `text` must be null or a C string.
unsafe fn owned_text(text: *const c_char) -> String {
    if text.is_null() {
        return String::new();
    }
    // SAFETY: it is not null, so the caller guarantees a C string.
    unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned()
}

fn check(status: c_int) -> io::Result<()> {
    if status < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

fn non_null<T>(pointer: *mut T) -> io::Result<*mut T> {
    if pointer.is_null() { Err(io::Error::last_os_error()) } else { Ok(pointer) }
}
