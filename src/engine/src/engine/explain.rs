//! Tells a waiting job why nothing is done for it.

use super::Engine;
use crate::action::Action;
use crate::model::job_id::JobId;
use crate::reason::Reason;

const MEMOS_A_SECOND: f64 = 2.0;
/// So many may be written at once, before that rate applies.
const MEMO_BURST: f64 = 64.0;

impl Engine {
    /// Notes a reason, unless the job has not waited long enough to need one.
    pub(super) fn conclude(&mut self, id: JobId, reason: Reason) {
        let ripens = self.ripens(id);
        let is_ripe = ripens <= self.now;
        if !is_ripe {
            self.pace.wake_by(ripens);
        }
        self.set_reason(id, is_ripe.then_some(reason));
    }

    /// Keeps the reason, and the job's memo in step with it as far as the memo rate allows.
    pub(super) fn set_reason(&mut self, id: JobId, reason: Option<Reason>) {
        let Some(job) = self.jobs.get_mut(&id) else { return };
        let kind = reason.as_ref().map(std::mem::discriminant);
        if kind != job.shown && !self.settings.dry_run {
            let (rate, burst) = (MEMOS_A_SECOND, MEMO_BURST);
            let booked = self.memos_booked_until.max(self.now - burst / rate);
            let reason = if booked < self.now { reason.as_ref() } else { None };
            if reason.is_none() && kind.is_some() {
                self.pace.wake_by(booked + burst / rate / 4.0);
            } else if reason.is_some() {
                self.memos_booked_until = booked + 1.0 / rate;
            }
            // A memo that cannot be rewritten yet is taken down, rather than left to mislead.
            if reason.is_some() || job.shown.is_some() {
                job.shown = reason.map(std::mem::discriminant);
                let reason = reason.map(Reason::to_string);
                self.actions.push_back(Action::Explain { job: id, reason });
            }
        }
        job.reason = reason;
    }
}
