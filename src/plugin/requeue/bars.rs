// SPDX-License-Identifier: LGPL-3.0-only

//! What rules a requeue out. All of it can be known while the job still runs.

use crate::plugin::context::Context;
use crate::plugin::decode;
use killbot_engine::JobId;
use killbot_engine::model::duration;
use std::cell::OnceCell;
use std::rc::Rc;

/// What is asked about.
pub struct Request {
    pub user: u32,
    pub times: u32,
    pub used: u32,
    pub signed_at: f64,
}

pub struct Bars {
    cx: Rc<Context>,
    signature_ttl: OnceCell<Option<f64>>,
}

impl Bars {
    pub fn new(cx: &Rc<Context>) -> Self {
        Self { cx: cx.clone(), signature_ttl: OnceCell::new() }
    }

    /// For an active job that may be requeued so many times.
    pub fn of_job(&self, id: JobId, times: u32) -> Option<String> {
        let signed_at = self.cx.host.look_up(id.0)?.read(|job| decode::signed_at(job)).ok()??;
        let engine = self.cx.engine();
        let user = engine.facts(id)?.user;
        self.of(Request { user, times, used: engine.terms(id).preemptions, signed_at })
    }

    pub fn of(&self, Request { user, times, used, signed_at }: Request) -> Option<String> {
        if used >= times {
            return Some(format!("its killbot.requeue={times} is used up"));
        }
        // Only a guest's signature is checked, by the IMP as the job is launched.
        if user == self.cx.host.owner() {
            return None;
        }
        if !self.cx.engine().settings().requeue_guests {
            return Some("the site has not set requeue-guests".into());
        }
        let ttl = self
            .cx
            .faults
            .signature_ttl()
            .or(*self.signature_ttl.get_or_init(|| self.cx.host.signature_ttl()))?;
        (self.cx.wall_time() > signed_at + ttl).then(|| {
            format!(
                "its signature, good for {}, has expired; submit it again",
                duration::format(ttl)
            )
        })
    }
}
