// SPDX-License-Identifier: LGPL-3.0-only

//! Where Flux calls in.

use super::barrier::{Observer, PanicBarrier};
use super::{Args, Host, Request, c_text_within, check, non_null, sys};
use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::io;
use std::ptr;
use std::rc::Rc;

/// Flux keeps this many bytes of a callback's error message.
const MAX_REFUSAL: usize = 159;

pub struct Service {
    pub name: &'static CStr,
    pub for_guests: bool,
}

/// The safe side of the boundary. Its methods may be entered again from within themselves.
pub trait Plugin: Observer + 'static {
    const NAME: &CStr;
    /// Flux tries these in order for every callback, so the commonest should come first.
    const TOPICS: &[&CStr];
    const SERVICES: &[Service];

    /// Must have no effect: Flux makes a second instance before it refuses a second load.
    fn new(host: Rc<Host>) -> Self;
    /// An error refuses what the callback is about. After a panic this is called once more.
    fn callback(&self, topic: &str, args: &Args) -> Result<(), String>;
    fn request(&self, request: Request);
    fn wake(&self);
    /// Requests can still be sent, but no reply will come.
    fn unload(&self);
}

/// What Flux holds for us, and hands back with each call.
struct Instance<P> {
    host: Rc<Host>,
    plugin: Rc<P>,
}

/// # Safety
///
/// `raw` must be a jobtap plugin that the job manager is loading, on the calling thread.
pub unsafe fn install<P: Plugin>(raw: *mut sys::flux_plugin_t) -> c_int {
    // SAFETY: as the caller guarantees.
    let installed = PanicBarrier::default().pass(|| unsafe { try_install::<P>(raw) });
    if matches!(installed, Some(Ok(()))) { 0 } else { -1 }
}

/// # Safety
///
/// As for [`install`].
unsafe fn try_install<P: Plugin>(raw: *mut sys::flux_plugin_t) -> io::Result<()> {
    // SAFETY: `raw` is a jobtap plugin.
    let handle = non_null(unsafe { sys::flux_jobtap_get_flux(raw) })?;
    let (timer, handler) = (Cell::new(ptr::null_mut()), Cell::new((None, ptr::null_mut())));
    let host = Rc::new(Host { plugin: raw, handle, timer, tasks: Rc::default(), handler });
    let plugin = Rc::new(P::new(host.clone()));
    host.tasks.barrier.0.get_or_init(|| Rc::<P>::downgrade(&plugin));
    let data: *mut c_void = Box::into_raw(Box::new(Instance { host: host.clone(), plugin })).cast();

    // SAFETY: `raw` and `handle` are valid. Once Flux owns `data` it frees it last of all that
    // is registered here, also if we fail; `on_unload` destroys the timer.
    unsafe {
        check(sys::flux_plugin_aux_set(raw, P::NAME.as_ptr(), data, Some(on_unload::<P>)))
            .inspect_err(|_| on_unload::<P>(data))?;
        check(sys::flux_plugin_set_name(raw, P::NAME.as_ptr()))?;
        let reactor = sys::flux_get_reactor(handle);
        let timer = sys::flux_timer_watcher_create(reactor, 0.0, 0.0, Some(on_timer::<P>), data);
        host.timer.set(non_null(timer)?);
        host.handler.set((Some(on_callback::<P>), data));
        P::TOPICS.iter().try_for_each(|topic| host.listen(topic))?;
        for Service { name, for_guests } in P::SERVICES {
            let roles = if *for_guests { sys::FLUX_ROLE_USER } else { 0 };
            let handler = Some(on_request::<P> as _);
            check(sys::flux_jobtap_service_register_ex(raw, name.as_ptr(), roles, handler, data))?;
        }
    }
    Ok(())
}

unsafe extern "C" fn on_callback<P: Plugin>(
    _: *mut sys::flux_plugin_t,
    topic: *const c_char,
    args: *mut sys::flux_plugin_arg_t,
    data: *mut c_void,
) -> c_int {
    // SAFETY: `data` is the instance that we registered; the rest is valid for this call.
    let (Instance { host, plugin }, topic, args) =
        unsafe { (&*data.cast::<Instance<P>>(), CStr::from_ptr(topic), Args::borrowed(args)) };
    let call = || {
        plugin.callback(topic.to_str().unwrap_or_default(), &args).map_err(|refusal| {
            let text = c_text_within(&refusal, MAX_REFUSAL);
            // SAFETY: the host and the arguments are live, and the text is copied.
            unsafe { sys::killbot_error(host.plugin, args.as_ptr(), text.as_ptr()) }
        })
    };
    let barrier = &host.tasks.barrier;
    // The plugin knows what answer is harmless once it has failed: for an update that is "no",
    // and for a notification "yes", or later plugins would not hear of it.
    match barrier.pass(call).or_else(|| barrier.pass(call)) {
        Some(Err(_)) => -1,
        _ => 0,
    }
}

unsafe extern "C" fn on_request<P: Plugin>(
    _: *mut sys::flux_t,
    _: *mut sys::flux_msg_handler_t,
    message: *const sys::flux_msg_t,
    data: *mut c_void,
) {
    // SAFETY: `data` is the instance that we registered.
    let Instance { host, plugin } = unsafe { &*data.cast::<Instance<P>>() };
    // SAFETY: Flux hands a request handler a valid request.
    host.tasks
        .barrier
        .pass_timed(|| plugin.request(unsafe { Request::new(host.clone(), message) }));
}

unsafe extern "C" fn on_timer<P: Plugin>(
    _: *mut sys::flux_reactor_t,
    _: *mut sys::flux_watcher_t,
    _: c_int,
    data: *mut c_void,
) {
    // SAFETY: `data` is the instance that we registered.
    let Instance { host, plugin } = unsafe { &*data.cast::<Instance<P>>() };
    host.tasks.barrier.pass_timed(|| plugin.wake());
}

unsafe extern "C" fn on_unload<P: Plugin>(data: *mut c_void) {
    // SAFETY: `data` came from `Box::into_raw`, and this is the last call made with it.
    let instance = unsafe { Box::from_raw(data.cast::<Instance<P>>()) };
    let tasks = instance.host.tasks.clone();
    tasks.barrier.pass(|| instance.host.close());
    tasks.barrier.pass(|| instance.plugin.unload());
    tasks.barrier.pass(|| drop(instance));
}
