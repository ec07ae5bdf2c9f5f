//! A waiting job's priority: what other plugins make it, and our lift or hold in its place.
//!
//! The last plugin to answer wins, and may come after us. Any plugin can also change a priority
//! with no callback to say so. So a priority is looked up again before a decision rests on it.

use super::Killbot;
use crate::ffi::{Args, JobHeader};
use killbot_engine::{JobId, State};
use serde_json::Map;
use std::io;

/// It bounds the lookups that come before a pass.
const MOST_UNCONFIRMED: usize = 1024;
/// Seconds between looks at every waiting job.
const SWEEP_PERIOD: f64 = 60.0;

impl Killbot {
    /// Priorities are being recomputed.
    pub(super) fn on_priority(&self, args: &Args) -> io::Result<()> {
        let id = JobId(args.job()?.id);
        if self.engine.borrow_mut().impose_now(id).is_none() {
            self.backlog.borrow_mut().to_look_up.push_back(id);
            return Ok(());
        }
        if let Some(own) = answered_priority(args)? {
            self.engine.borrow_mut().handle_priority(self.clock.now(), id, own);
        }
        self.backlog.borrow_mut().to_look_up.push_front(id);
        self.impose(id, args)
    }

    /// A job in PRIORITY goes on to SCHED at once, if a plugin has given it a priority.
    pub(super) fn foresee_sched(&self, header: &JobHeader, args: &Args) -> io::Result<()> {
        let Some(answer) = answered_priority(args)? else { return self.hear_every_state() };
        let JobHeader { held, expedited, .. } = *header;
        let priority = if held {
            0
        } else if expedited {
            u32::MAX
        } else {
            answer
        };
        let (id, mut engine) = (JobId(header.id), self.engine.borrow_mut());
        engine.handle_state(self.clock.now(), id, State::Sched { priority, expedited });
        let mut backlog = self.backlog.borrow_mut();
        // A job that is taken to be held brings on no pass that would show otherwise.
        if engine.is_planning() || (priority == 0 && !held) {
            backlog.to_look_up.push_back(id);
            drop((engine, backlog));
            return self.impose(id, args);
        }
        backlog.unconfirmed.push_back(id);
        if backlog.unconfirmed.len() > MOST_UNCONFIRMED {
            let oldest = backlog.unconfirmed.pop_front();
            backlog.to_look_up.extend(oldest.filter(|&id| engine.is_in_sched(id)));
        }
        Ok(())
    }

    /// Answers a callback with the job's lift or hold. Held now, a rival never reaches the scheduler.
    pub(super) fn impose(&self, id: JobId, args: &Args) -> io::Result<()> {
        let Some(priority) = self.engine.borrow_mut().impose_now(id) else { return Ok(()) };
        self.backlog.borrow_mut().to_look_up.push_front(id);
        args.answer(&Map::from_iter([("priority".into(), priority.into())]))
    }

    /// Has the priorities looked up that a pass is about to rest on.
    pub(super) fn recheck_priorities(&self) {
        let (now, engine) = (self.clock.now(), self.engine.borrow());
        let mut backlog = self.backlog.borrow_mut();
        let unconfirmed = std::mem::take(&mut backlog.unconfirmed);
        backlog.to_look_up.extend(unconfirmed.into_iter().filter(|&id| engine.is_in_sched(id)));
        let swept_at = self.swept_at.get();
        if now > swept_at + SWEEP_PERIOD {
            backlog.to_look_up.extend(engine.jobs_in_sched().filter(|_| swept_at > 0.0));
            self.swept_at.set(now);
        }
        backlog.to_look_up.extend(engine.planned_jobs());
    }
}

/// What earlier plugins have made of it. None if they cannot tell yet.
fn answered_priority(args: &Args) -> io::Result<Option<u32>> {
    args.read_answer(|answer| u32::try_from(answer.get(c"priority")?.integer()?).ok())
}
