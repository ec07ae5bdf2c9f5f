// SPDX-License-Identifier: LGPL-3.0-only

//! A request to one of the plugin's services.

use super::{Host, Level, c_text, check, owned_text, sys};
use std::ffi::{CStr, c_int};
use std::ptr;
use std::rc::Rc;

/// No request of ours is anywhere near this long.
const MAX_PAYLOAD: usize = 4096;

/// Holds a reference to the message, so that a task can answer it later.
pub struct Request {
    host: Rc<Host>,
    message: *const sys::flux_msg_t,
    answered: bool,
    /// The last word of the topic.
    pub service: String,
    /// Empty if there is none, or if it is too long to be one of ours.
    pub payload: String,
    pub user: u32,
    roles: u32,
}

impl Request {
    /// # Safety
    ///
    /// `message` must be a valid request.
    pub(super) unsafe fn new(host: Rc<Host>, message: *const sys::flux_msg_t) -> Self {
        let (mut topic, mut payload) = (ptr::null(), ptr::null());
        let (mut user, mut roles) = (u32::MAX, 0);
        // SAFETY: the message is valid and owns the strings. A call that fails leaves the values
        // above, which name no service and grant nothing.
        unsafe {
            sys::flux_request_decode(message, &raw mut topic, &raw mut payload);
            sys::flux_msg_get_userid(message, &raw mut user);
            sys::flux_msg_get_rolemask(message, &raw mut roles);
            let too_long =
                !payload.is_null() && CStr::from_ptr(payload).count_bytes() > MAX_PAYLOAD;
            Self {
                host,
                message: sys::flux_msg_incref(message),
                answered: false,
                service: owned_text(topic).rsplit('.').next().unwrap_or_default().into(),
                payload: if too_long { String::new() } else { owned_text(payload) },
                user,
                roles,
            }
        }
    }

    pub fn is_from_owner(&self) -> bool {
        self.roles & sys::FLUX_ROLE_OWNER != 0
    }

    pub fn may_see_all(&self) -> bool {
        self.roles & (sys::FLUX_ROLE_OWNER | sys::FLUX_ROLE_ADMIN) != 0
    }

    /// Answers with a JSON payload, or with an errno and a message.
    pub fn answer(mut self, answer: Result<String, (c_int, String)>) {
        self.send(answer);
    }

    fn send(&mut self, answer: Result<String, (c_int, String)>) {
        self.answered = true;
        let (handle, message) = (self.host.handle, self.message);
        // SAFETY: the host is live, we hold a reference to the message, and the text is copied.
        let sent = check(unsafe {
            match answer {
                Ok(payload) => sys::flux_respond(handle, message, c_text(&payload).as_ptr()),
                Err((errno, text)) => {
                    sys::flux_respond_error(handle, message, errno, c_text(&text).as_ptr())
                }
            }
        });
        if let Err(error) = sent {
            self.host.log(Level::Error, &format!("could not answer a request: {error}"));
        }
    }
}

/// A request dropped by a panic or an unload is still answered, so that its sender does not hang.
impl Drop for Request {
    fn drop(&mut self) {
        if !self.answered {
            self.send(Err((libc::ECANCELED, "killbot stopped before it could answer".into())));
        }
        // SAFETY: this gives up the reference that `new` took.
        unsafe { sys::flux_msg_decref(self.message) }
    }
}
