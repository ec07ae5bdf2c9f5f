// SPDX-License-Identifier: LGPL-3.0-only

//! `killbot.so`: the jobtap plugin. docs/architecture.md describes it.

#![deny(unsafe_code)]

#[allow(unsafe_code)]
mod ffi;
mod plugin;

use ffi::flux_plugin_t;
use std::ffi::c_int;

/// The plugin's only export.
///
/// # Safety
///
/// `plugin` must be a jobtap plugin that the job manager is loading, on the calling thread.
#[allow(unsafe_code)]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flux_plugin_init(plugin: *mut flux_plugin_t) -> c_int {
    // SAFETY: the caller guarantees what `install` requires.
    unsafe { ffi::install::<plugin::Killbot>(plugin) }
}
