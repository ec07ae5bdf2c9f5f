// SPDX-License-Identifier: LGPL-3.0-only

//! The job manager, as the plugin may act on it.

use super::tasks::Tasks;
use super::{Args, c_text, c_text_within, check, owned_text, sys};
use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::io;
use std::ptr;
use std::rc::Rc;

/// Flux keeps this many bytes of an exception's note or a log line.
const MAX_NOTE: usize = 1000;

#[derive(Clone, Copy, Debug)]
pub enum Level {
    Error = libc::LOG_ERR as isize,
    Warning = libc::LOG_WARNING as isize,
    Info = libc::LOG_INFO as isize,
    Debug = libc::LOG_DEBUG as isize,
}

/// Calls that change a job come back into the plugin before they return.
pub struct Host {
    pub(super) plugin: *mut sys::flux_plugin_t,
    pub(super) handle: *mut sys::flux_t,
    pub(super) timer: Cell<*mut sys::flux_watcher_t>,
    pub(super) tasks: Rc<Tasks>,
    /// What Flux is to call for a topic, and with what.
    pub(super) handler: Cell<(Option<sys::Callback>, *mut c_void)>,
}

impl Host {
    pub fn log(&self, level: Level, text: &str) {
        let text = c_text_within(text, MAX_NOTE);
        // SAFETY: the host is live, and the text is copied. There is nowhere to report a failure.
        unsafe { sys::killbot_log(self.handle, level as c_int, text.as_ptr()) };
    }

    /// The user who runs the instance.
    pub fn owner(&self) -> u32 {
        // SAFETY: getuid takes nothing and cannot fail.
        unsafe { libc::getuid() }
    }

    /// The load arguments as JSON; empty if there are none.
    pub fn load_arguments(&self) -> String {
        // SAFETY: the host is live, and the result is null or a C string.
        unsafe { owned_text(sys::flux_plugin_get_conf(self.plugin)) }
    }

    /// Has [`super::Plugin::callback`] called for topics that match a pattern.
    pub fn listen(&self, pattern: &CStr) -> io::Result<()> {
        let (callback, data) = self.handler.get();
        // SAFETY: the host is live, the pattern is copied, and `data` outlives every handler.
        check(unsafe {
            sys::flux_plugin_add_handler(self.plugin, pattern.as_ptr(), callback, data)
        })
    }

    /// Has [`super::Plugin::wake`] called after `delay` seconds, and at no time set before.
    ///
    /// The reactor counts from when it last woke, so the call may come early. Never update its
    /// clock: the job manager has its own copy of libev, whose timers would then all expire.
    pub fn wake_after(&self, delay: f64) {
        let timer = self.timer.get();
        if timer.is_null() {
            return;
        }
        // SAFETY: the host is live, and so is the timer until it is set to null.
        unsafe {
            sys::flux_watcher_stop(timer);
            sys::flux_timer_watcher_reset(timer, delay.max(0.0), 0.0);
            sys::flux_watcher_start(timer);
        }
    }

    /// Runs a task on this thread, at once as far as its first wait. Unloading drops it.
    pub fn spawn(&self, task: impl Future<Output = ()> + 'static) {
        self.tasks.spawn(Box::pin(task));
    }

    /// A job as a callback would be given it; None if Flux no longer knows it.
    pub fn look_up(&self, job: u64) -> Option<Args> {
        // This id would mean the current job, and Flux does not check that there is one.
        if job == u64::MAX {
            return None;
        }
        // SAFETY: the host is live, and a result that is not null is ours to destroy.
        unsafe {
            let args = sys::flux_jobtap_job_lookup(self.plugin, job);
            (!args.is_null()).then(|| Args::owned(args))
        }
    }

    /// Calls every plugin that handles a topic, ours too, and returns the arguments with their answers.
    pub fn call_plugins(&self, job: u64, topic: &CStr, question: &str) -> io::Result<Args> {
        let args = Args::from_json(question)?;
        // SAFETY: the host is live, and `args` outlives the call. Flux refuses a job that it does not know.
        check(unsafe { sys::flux_jobtap_call(self.plugin, job, topic.as_ptr(), args.as_ptr()) })?;
        Ok(args)
    }

    /// False also if Flux no longer knows the job.
    pub fn has_event(&self, job: u64, name: &CStr) -> bool {
        // SAFETY: the host is live, the name is only read, and the id is not the current job's.
        job != u64::MAX
            && unsafe { sys::flux_jobtap_job_event_posted(self.plugin, job, name.as_ptr()) } == 1
    }

    pub fn raise(&self, job: u64, kind: &CStr, severity: c_int, note: &str) -> io::Result<()> {
        let note = c_text_within(note, MAX_NOTE);
        // SAFETY: the host is live, and the strings are copied.
        check(unsafe {
            sys::killbot_raise(self.plugin, job, kind.as_ptr(), severity, note.as_ptr())
        })
    }

    /// Posts an event whose context is a JSON object.
    pub fn post(&self, job: u64, name: &str, context: &str) -> io::Result<()> {
        let holder = Args::from_json(context)?;
        let context = holder.root(sys::FLUX_PLUGIN_ARG_IN);
        // SAFETY: the host is live, and `holder` keeps the context alive over the call.
        check(unsafe { sys::killbot_post(self.plugin, job, c_text(name).as_ptr(), context) })
    }

    pub fn set_priority(&self, job: u64, priority: u32) -> io::Result<()> {
        // SAFETY: the host is live.
        check(unsafe { sys::flux_jobtap_reprioritize_job(self.plugin, job, priority) })
    }

    /// Has the priority plugins work out every pending job's priority again. Refused while
    /// unloading, when the job manager may already have destroyed its queues.
    pub fn recompute_priorities(&self) -> io::Result<()> {
        if self.timer.get().is_null() {
            return Err(io::Error::other("the plugin is being unloaded"));
        }
        // SAFETY: the host is live, and not shutting down.
        check(unsafe { sys::flux_jobtap_reprioritize_all(self.plugin) })
    }

    pub fn add_dependency(&self, job: u64, label: &str) -> io::Result<()> {
        // SAFETY: the host is live, and the label is copied.
        check(unsafe { sys::flux_jobtap_dependency_add(self.plugin, job, c_text(label).as_ptr()) })
    }

    pub fn remove_dependency(&self, job: u64, label: &str) -> io::Result<()> {
        // SAFETY: the host is live, and the label is copied.
        check(unsafe {
            sys::flux_jobtap_dependency_remove(self.plugin, job, c_text(label).as_ptr())
        })
    }

    /// Applies a JSON object of dotted keys to the current job's jobspec, once the callback returns.
    pub fn update_jobspec(&self, updates: &str) -> io::Result<()> {
        let holder = Args::from_json(updates)?;
        let updates = holder.root(sys::FLUX_PLUGIN_ARG_IN);
        // SAFETY: the host is live, and `holder` keeps the updates alive over the call.
        check(unsafe { sys::killbot_update_jobspec(self.plugin, updates) })
    }

    /// The KVS key of `name` in a job's directory.
    pub fn job_key(&self, job: u64, name: &str) -> io::Result<String> {
        let mut key: [c_char; 128] = [0; 128];
        let (buffer, size) = (key.as_mut_ptr(), key.len() as c_int);
        // SAFETY: it writes a C string of at most `size` bytes.
        unsafe {
            check(sys::flux_job_kvs_key(buffer, size, job, c_text(name).as_ptr()))?;
            Ok(owned_text(buffer))
        }
    }

    /// A job id in any of Flux's encodings.
    pub fn parse_job_id(&self, text: &str) -> Option<u64> {
        let mut id = 0;
        // SAFETY: it reads the text, and writes only to `id`.
        check(unsafe { sys::flux_job_id_parse(c_text(text).as_ptr(), &raw mut id) })
            .ok()
            .map(|()| id)
    }

    /// Seconds for which flux-security honours a signature. It reads files, so ask once.
    pub fn signature_ttl(&self) -> Option<f64> {
        // SAFETY: it takes nothing, and frees what it makes.
        Some(unsafe { sys::killbot_signature_ttl() }).filter(|&ttl| ttl > 0.0)
    }

    /// After this nothing can call back into the plugin.
    pub(super) fn close(&self) {
        self.tasks.close();
        // SAFETY: the timer is null or ours, and is not used again.
        unsafe { sys::flux_watcher_destroy(self.timer.replace(ptr::null_mut())) };
    }
}
