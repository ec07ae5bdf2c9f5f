//! A callback's arguments. Only the parts asked for are serialized, never a whole jobspec.

use super::sys::{self, FLUX_PLUGIN_ARG_IN as IN, FLUX_PLUGIN_ARG_OUT as OUT};
use super::{c_text, check, non_null, owned_text};
use std::ffi::{CStr, c_char, c_int, c_void};
use std::io;
use std::mem::ManuallyDrop;
use std::ptr;

/// The deepest path that the shim can follow.
const MAX_PATH: usize = 6;

/// A name to give a value, and the path of keys that leads to it.
pub type Field = (&'static CStr, &'static [&'static CStr]);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobState {
    New,
    Depend,
    Priority,
    Sched,
    Run,
    Cleanup,
    Inactive,
}

/// What every callback about a job is given.
#[derive(Clone, Copy, Debug)]
pub struct JobHeader {
    pub id: u64,
    pub user: u32,
    pub priority: u32,
    pub expedited: bool,
    pub state: JobState,
}

/// Owns its pointer. A callback's own are lent to it without ever being dropped.
pub struct Args(*mut sys::flux_plugin_arg_t);

impl Args {
    /// # Safety
    ///
    /// `args` must be valid, and the caller's to destroy.
    pub(super) unsafe fn owned(args: *mut sys::flux_plugin_arg_t) -> Self {
        Self(args)
    }

    /// # Safety
    ///
    /// `args` must be valid for as long as the result is used.
    pub(super) unsafe fn borrowed(args: *mut sys::flux_plugin_arg_t) -> ManuallyDrop<Self> {
        ManuallyDrop::new(Self(args))
    }

    fn empty() -> io::Result<Self> {
        // SAFETY: it takes no argument, and the result is ours.
        non_null(unsafe { sys::flux_plugin_arg_create() }).map(Self)
    }

    /// Holds a JSON object in Flux's own form, for calls that take one.
    pub(super) fn from_json(object: &str) -> io::Result<Self> {
        let args = Self::empty()?;
        // SAFETY: both pointers are valid, and the text is copied.
        check(unsafe { sys::flux_plugin_arg_set(args.0, IN, c_text(object).as_ptr()) })?;
        Ok(args)
    }

    pub(super) fn as_ptr(&self) -> *mut sys::flux_plugin_arg_t {
        self.0
    }

    /// A `json_t` that lives as long as these arguments are left unchanged, or null.
    pub(super) fn find(&self, side: c_int, path: &[&CStr]) -> *mut c_void {
        let mut keys: [*const c_char; MAX_PATH] = [ptr::null(); MAX_PATH];
        for (depth, key) in path.iter().enumerate() {
            keys[depth] = key.as_ptr();
        }
        // SAFETY: the first `path.len()` keys are C strings, and the shim reads no others.
        unsafe { sys::killbot_arg_find(self.0, side, keys.as_ptr(), path.len() as c_int) }
    }

    /// Each step of a path costs Flux a hash table, so fields that lead the list and share a path
    /// of three keys are found in one call. Returns their values, and how many they are.
    fn find_siblings(&self, side: c_int, fields: &[Field]) -> ([*mut c_void; 6], usize) {
        let mut values = [ptr::null_mut(); 6];
        let is_sibling = |field: &&Field| field.1.len() == 4 && field.1[..3] == fields[0].1[..3];
        let count = fields.iter().take(values.len()).take_while(is_sibling).count() / 3 * 3;
        if count > 0 {
            let parent: [_; 3] = std::array::from_fn(|at| fields[0].1[at].as_ptr());
            let keys: [_; 6] = std::array::from_fn(|at| fields[at % count].1[3].as_ptr());
            let (parent, keys, found) = (parent.as_ptr(), keys.as_ptr(), values.as_mut_ptr());
            // SAFETY: the shim reads three C strings and `count` more, and writes `count` values.
            unsafe {
                sys::killbot_arg_find_siblings(self.0, side, parent, keys, found, count as c_int)
            };
        }
        (values, count)
    }

    pub fn job(&self) -> io::Result<JobHeader> {
        let mut job = sys::killbot_job { id: 0, userid: 0, priority: 0, urgency: 0, state: 0 };
        // SAFETY: both pointers are valid, and `job` has the layout that the shim writes.
        check(unsafe { sys::killbot_arg_job(self.0, IN, &raw mut job) })?;
        Ok(JobHeader {
            id: job.id as u64,
            user: job.userid as u32,
            // It is -1 until the job has one.
            priority: u32::try_from(job.priority).unwrap_or(0),
            expedited: job.urgency == sys::FLUX_JOB_URGENCY_EXPEDITE,
            state: match job.state {
                sys::FLUX_JOB_STATE_NEW => JobState::New,
                sys::FLUX_JOB_STATE_DEPEND => JobState::Depend,
                sys::FLUX_JOB_STATE_PRIORITY => JobState::Priority,
                sys::FLUX_JOB_STATE_SCHED => JobState::Sched,
                sys::FLUX_JOB_STATE_RUN => JobState::Run,
                sys::FLUX_JOB_STATE_CLEANUP => JobState::Cleanup,
                _ => JobState::Inactive,
            },
        })
    }

    /// A JSON object of those fields that are present.
    pub fn select(&self, fields: &[Field]) -> io::Result<String> {
        self.select_from(IN, fields)
    }

    /// As [`Args::select`], from what earlier plugins have answered.
    pub fn select_answer(&self, fields: &[Field]) -> io::Result<String> {
        self.select_from(OUT, fields)
    }

    fn select_from(&self, side: c_int, fields: &[Field]) -> io::Result<String> {
        let (siblings, count) = self.find_siblings(side, fields);
        let others = fields[count..].iter().map(|(_, path)| self.find(side, path));
        let values = siblings.into_iter().take(count).chain(others);
        let found = fields.iter().map(|field| field.0).zip(values);
        let mut present = found.filter(|(_, value)| !value.is_null()).peekable();
        if present.peek().is_none() {
            return Ok("{}".into());
        }
        let selection = Self::empty()?;
        for (name, value) in present {
            // SAFETY: `value` is a live json_t, of which the selection takes a reference.
            check(unsafe { sys::killbot_arg_put(selection.0, IN, name.as_ptr(), value) })?;
        }
        let mut text = ptr::null_mut();
        // SAFETY: both pointers are valid. The text is from malloc, and ours to free once copied.
        unsafe {
            check(sys::flux_plugin_arg_get(selection.0, IN, &raw mut text))?;
            let copy = owned_text(non_null(text)?);
            libc::free(text.cast());
            Ok(copy)
        }
    }

    /// Adds an object's keys to the answer, which all plugins share.
    pub fn answer(&self, object: &serde_json::Map<String, serde_json::Value>) -> io::Result<()> {
        let text = c_text(&serde_json::to_string(object)?);
        // SAFETY: both pointers are valid, and the text is copied.
        check(unsafe { sys::flux_plugin_arg_set(self.0, OUT, text.as_ptr()) })
    }
}

impl Drop for Args {
    fn drop(&mut self) {
        // SAFETY: we own it.
        unsafe { sys::flux_plugin_arg_destroy(self.0) }
    }
}
