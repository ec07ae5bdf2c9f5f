// SPDX-License-Identifier: LGPL-3.0-only

//! The functions and constants that we use, of Flux, of its JSON library and of the shim.
//!
//! With Flux's headers and libclang, bindgen's bindings are called, and each declaration here
//! must have the same type or value. Without them these declarations are called.

#![allow(non_camel_case_types)]

use std::ffi::{c_char, c_int, c_longlong, c_uint, c_void};

macro_rules! opaque {
    ($($name:ident),*) => {$(
        #[repr(C)]
        pub struct $name([u8; 0]);
    )*};
}

opaque!(flux_t, flux_plugin_t, flux_plugin_arg_t, flux_future_t, flux_kvs_txn_t);
opaque!(flux_msg_t, flux_msg_handler_t, flux_reactor_t, flux_watcher_t, json_t);

#[cfg(generated_bindings)]
#[allow(dead_code, non_upper_case_globals, clippy::all)]
mod generated {
    use super::{flux_future_t, flux_kvs_txn_t, flux_plugin_arg_t, flux_plugin_t, flux_t};
    use super::{flux_msg_handler_t, flux_msg_t, flux_reactor_t, flux_watcher_t, json_t};
    include!(concat!(env!("OUT_DIR"), "/flux.rs"));
}

pub type Callback = unsafe extern "C" fn(
    *mut flux_plugin_t,
    *const c_char,
    *mut flux_plugin_arg_t,
    *mut c_void,
) -> c_int;
// Rust 1.88 overlooks a use in an `extern` block.
#[allow(dead_code)]
type Handler =
    unsafe extern "C" fn(*mut flux_t, *mut flux_msg_handler_t, *const flux_msg_t, *mut c_void);
#[allow(dead_code)]
type Watcher = unsafe extern "C" fn(*mut flux_reactor_t, *mut flux_watcher_t, c_int, *mut c_void);
#[allow(dead_code)]
type Continuation = unsafe extern "C" fn(*mut flux_future_t, *mut c_void);
#[allow(dead_code)]
type Destructor = unsafe extern "C" fn(*mut c_void);

macro_rules! constants {
    ($($name:ident: $type:ty = $value:expr;)*) => {$(
        pub const $name: $type = $value;
        #[cfg(generated_bindings)]
        const _: () = assert!($name as i64 == generated::$name as i64);
    )*};
}

constants! {
    FLUX_JOB_STATE_NEW: c_int = 1;
    FLUX_JOB_STATE_DEPEND: c_int = 2;
    FLUX_JOB_STATE_PRIORITY: c_int = 4;
    FLUX_JOB_STATE_SCHED: c_int = 8;
    FLUX_JOB_STATE_RUN: c_int = 16;
    FLUX_JOB_STATE_CLEANUP: c_int = 32;
    FLUX_JOB_URGENCY_EXPEDITE: c_int = 31;
    FLUX_JOB_URGENCY_HOLD: c_int = 0;
    FLUX_KVS_APPEND: c_int = 32;
    FLUX_NODEID_ANY: u32 = u32::MAX;
    FLUX_PLUGIN_ARG_IN: c_int = 0;
    FLUX_PLUGIN_ARG_OUT: c_int = 1;
    FLUX_ROLE_OWNER: u32 = 1;
    FLUX_ROLE_USER: u32 = 2;
    JSON_OBJECT: c_int = 0;
    JSON_ARRAY: c_int = 1;
    JSON_STRING: c_int = 2;
    JSON_INTEGER: c_int = 3;
    JSON_REAL: c_int = 4;
    JSON_TRUE: c_int = 5;
    JSON_FALSE: c_int = 6;
    JSON_NULL: c_int = 7;
}

/// Not among the checked constants, for releases before 0.87 lack it.
pub const FLUX_ROLE_ADMIN: u32 = 8;

macro_rules! functions {
    ($(fn $name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {$(
        #[cfg(not(generated_bindings))]
        unsafe extern "C" {
            pub fn $name($(_: $argument),*) $(-> $result)?;
        }
        #[cfg(generated_bindings)]
        pub use generated::$name;
        #[cfg(generated_bindings)]
        const _: unsafe extern "C" fn($($argument),*) $(-> $result)? = generated::$name;
    )*};
}

functions! {
    fn flux_future_create(Option<Continuation>, *mut c_void) -> *mut flux_future_t;
    fn flux_future_destroy(*mut flux_future_t);
    fn flux_future_error_string(*mut flux_future_t) -> *const c_char;
    fn flux_future_get(*mut flux_future_t, *mut *const c_void) -> c_int;
    fn flux_future_set_flux(*mut flux_future_t, *mut flux_t);
    fn flux_future_then(*mut flux_future_t, f64, Option<Continuation>, *mut c_void) -> c_int;
    fn flux_get_reactor(*mut flux_t) -> *mut flux_reactor_t;
    fn flux_job_id_parse(*const c_char, *mut u64) -> c_int;
    fn flux_job_kvs_key(*mut c_char, c_int, u64, *const c_char) -> c_int;
    fn flux_jobtap_call(*mut flux_plugin_t, u64, *const c_char, *mut flux_plugin_arg_t) -> c_int;
    fn flux_jobtap_dependency_add(*mut flux_plugin_t, u64, *const c_char) -> c_int;
    fn flux_jobtap_dependency_remove(*mut flux_plugin_t, u64, *const c_char) -> c_int;
    fn flux_jobtap_get_flux(*mut flux_plugin_t) -> *mut flux_t;
    fn flux_jobtap_job_event_posted(*mut flux_plugin_t, u64, *const c_char) -> c_int;
    fn flux_jobtap_job_lookup(*mut flux_plugin_t, u64) -> *mut flux_plugin_arg_t;
    fn flux_jobtap_reprioritize_all(*mut flux_plugin_t) -> c_int;
    fn flux_jobtap_reprioritize_job(*mut flux_plugin_t, u64, c_uint) -> c_int;
    fn flux_jobtap_service_register_ex(*mut flux_plugin_t, *const c_char, u32, Option<Handler>, *mut c_void) -> c_int;
    fn flux_kvs_commit(*mut flux_t, *const c_char, c_int, *mut flux_kvs_txn_t) -> *mut flux_future_t;
    fn flux_kvs_lookup(*mut flux_t, *const c_char, c_int, *const c_char) -> *mut flux_future_t;
    fn flux_kvs_lookup_get(*mut flux_future_t, *mut *const c_char) -> c_int;
    fn flux_kvs_txn_create() -> *mut flux_kvs_txn_t;
    fn flux_kvs_txn_destroy(*mut flux_kvs_txn_t);
    fn flux_kvs_txn_put(*mut flux_kvs_txn_t, c_int, *const c_char, *const c_char) -> c_int;
    fn flux_kvs_txn_unlink(*mut flux_kvs_txn_t, c_int, *const c_char) -> c_int;
    fn flux_msg_decref(*const flux_msg_t);
    fn flux_msg_get_rolemask(*const flux_msg_t, *mut u32) -> c_int;
    fn flux_msg_get_userid(*const flux_msg_t, *mut u32) -> c_int;
    fn flux_msg_incref(*const flux_msg_t) -> *const flux_msg_t;
    fn flux_msg_set_rolemask(*mut flux_msg_t, u32) -> c_int;
    fn flux_msg_set_userid(*mut flux_msg_t, u32) -> c_int;
    fn flux_plugin_add_handler(*mut flux_plugin_t, *const c_char, Option<Callback>, *mut c_void) -> c_int;
    fn flux_plugin_arg_create() -> *mut flux_plugin_arg_t;
    fn flux_plugin_arg_destroy(*mut flux_plugin_arg_t);
    fn flux_plugin_arg_set(*mut flux_plugin_arg_t, c_int, *const c_char) -> c_int;
    fn flux_plugin_aux_set(*mut flux_plugin_t, *const c_char, *mut c_void, Option<Destructor>) -> c_int;
    fn flux_plugin_get_conf(*mut flux_plugin_t) -> *const c_char;
    fn flux_plugin_set_name(*mut flux_plugin_t, *const c_char) -> c_int;
    fn flux_request_decode(*const flux_msg_t, *mut *const c_char, *mut *const c_char) -> c_int;
    fn flux_request_encode(*const c_char, *const c_char) -> *mut flux_msg_t;
    fn flux_respond(*mut flux_t, *const flux_msg_t, *const c_char) -> c_int;
    fn flux_respond_error(*mut flux_t, *const flux_msg_t, c_int, *const c_char) -> c_int;
    fn flux_rpc_get(*mut flux_future_t, *mut *const c_char) -> c_int;
    fn flux_rpc_message(*mut flux_t, *const flux_msg_t, u32, c_int) -> *mut flux_future_t;
    fn flux_timer_watcher_create(*mut flux_reactor_t, f64, f64, Option<Watcher>, *mut c_void) -> *mut flux_watcher_t;
    fn flux_timer_watcher_reset(*mut flux_watcher_t, f64, f64);
    fn flux_watcher_destroy(*mut flux_watcher_t);
    fn flux_watcher_start(*mut flux_watcher_t);
    fn flux_watcher_stop(*mut flux_watcher_t);
    fn json_array_get(*const json_t, usize) -> *mut json_t;
    fn json_integer_value(*const json_t) -> c_longlong;
    fn json_object_get(*const json_t, *const c_char) -> *mut json_t;
    fn json_object_iter(*mut json_t) -> *mut c_void;
    fn json_object_iter_key(*mut c_void) -> *const c_char;
    fn json_object_iter_next(*mut json_t, *mut c_void) -> *mut c_void;
    fn json_object_iter_value(*mut c_void) -> *mut json_t;
    fn json_object_update(*mut json_t, *mut json_t) -> c_int;
    fn json_real_value(*const json_t) -> f64;
    fn json_string_length(*const json_t) -> usize;
    fn json_string_value(*const json_t) -> *const c_char;
    fn killbot_arg_root(*mut flux_plugin_arg_t, c_int) -> *mut json_t;
    fn killbot_error(*mut flux_plugin_t, *mut flux_plugin_arg_t, *const c_char) -> c_int;
    fn killbot_json_type(*const json_t) -> c_int;
    fn killbot_log(*mut flux_t, c_int, *const c_char) -> c_int;
    fn killbot_post(*mut flux_plugin_t, u64, *const c_char, *mut json_t) -> c_int;
    fn killbot_raise(*mut flux_plugin_t, u64, *const c_char, c_int, *const c_char) -> c_int;
    fn killbot_signature_ttl() -> f64;
    fn killbot_update_jobspec(*mut flux_plugin_t, *mut json_t) -> c_int;
}
