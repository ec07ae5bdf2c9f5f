// SPDX-License-Identifier: LGPL-3.0-only

//! Has flux-accounting let go of the jobs for which a limit has been freed.
//!
//! A poke makes it look at its held jobs, but also write to every pending job. In one look it
//! lets go of only as many as a limit on running jobs has room for, gated or not. So that limit is
//! widened by the gated jobs ahead, for the length of one poke. Where that is not safe, there is a
//! poke for each of them, with rests between.

use super::context::Context;
use super::gates::Gates;
use super::widening::{self, Account, Widening};
use killbot_engine::JobFacts;
use killbot_engine::model::accounting::{self, Accounting, Passage};
use serde::Deserialize;
use serde_json::{Value, json};
use std::cell::Cell;
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::rc::Rc;
use std::task::Poll;

/// Seconds of rest after a poke: the least, and for each job that it wrote to.
const REST: f64 = 0.05;
const REST_PER_JOB: f64 = 0.005;
/// Seconds to wait for accounting's database.
const DATABASE_PATIENCE: f64 = 2.0;

pub struct Pokes {
    cx: Rc<Context>,
    gates: Rc<Gates>,
    is_busy: Cell<bool>,
}

impl Pokes {
    pub fn new(cx: &Rc<Context>, gates: &Rc<Gates>) -> Rc<Self> {
        Rc::new(Self { cx: cx.clone(), gates: gates.clone(), is_busy: Cell::new(false) })
    }

    /// Pokes for as long as that brings a job nearer its release.
    pub async fn release_planned_jobs(self: Rc<Self>) {
        if self.is_busy.replace(true) {
            return;
        }
        let mut to_go = usize::MAX;
        let attempt = "have flux-accounting look at its held jobs";
        while let Some(Some(fewer)) = self.cx.report(attempt, self.poke(to_go).await) {
            to_go = fewer;
            let pending = self.cx.engine().jobs_in_sched().count();
            self.cx.host.sleep(REST.max(pending as f64 * REST_PER_JOB)).await;
        }
        self.is_busy.set(false);
    }

    /// Returns how many jobs were yet to be let go, if they were fewer than `before`.
    async fn poke(&self, before: usize) -> io::Result<Option<usize>> {
        let host = &self.cx.host;
        let mut defaults = BTreeMap::new();
        for job in self.jobs_in_depend() {
            defaults.insert(job.user, self.stored_default_bank(&job).await);
        }
        // Nothing is awaited between this answer and the requests that are made from it.
        let query = host.rpc("job-manager.jobtap-query", &json!({"name": accounting::PLUGIN}));
        let Ok(answer) = query.await else { return Ok(None) };
        let answer: Value = serde_json::from_str(&answer)?;
        // A survey reports an answer that is not understood.
        let Ok(limits) = Accounting::deserialize(&answer) else { return Ok(None) };
        let (mut to_go, mut widenings) = (0, Vec::new());
        for job in self.jobs_in_depend() {
            let Some(passage) = self.passage(&limits, &job) else {
                continue;
            };
            to_go += passage.ahead + 1;
            let stored_default = defaults.get(&job.user).and_then(Option::as_deref);
            widenings.push(self.widenings(&answer, &job, passage, stored_default));
        }
        if to_go == 0 || to_go >= before {
            return Ok(None);
        }
        // One job's at a time, for two updates of the queues would undo each other.
        let widenings = widenings.into_iter().find(|it| !it.is_empty()).unwrap_or_default();
        // All are sent at once, so the limits are put back whatever becomes of this plugin.
        let mut replies: Vec<_> =
            widenings.iter().map(|it| host.rpc(it.topic, &it.widen)).collect();
        replies.push(host.rpc("job-manager.mf_priority.reprioritize", &json!({})));
        replies.extend(widenings.iter().map(|it| host.rpc(it.topic, &it.restore)));
        for reply in replies {
            reply.await?;
        }
        Ok(Some(to_go))
    }

    fn jobs_in_depend(&self) -> Vec<JobFacts> {
        if self.cx.has_stopped() {
            return Vec::new();
        }
        let engine = self.cx.engine();
        let held = engine.planned_jobs().filter(|&id| !engine.is_in_sched(id));
        held.filter_map(|id| engine.facts(id).cloned()).collect()
    }

    fn passage(&self, limits: &Accounting, job: &JobFacts) -> Option<Passage> {
        let (account, request) =
            (limits.association(job.user, &job.bank)?, job.request.as_ref().ok()?);
        limits.passage(job.id, account, &job.queue, request.shape, |id| self.gates.is_gated(id))
    }

    /// All that the job needs, or none.
    fn widenings(
        &self,
        answer: &Value,
        job: &JobFacts,
        passage: Passage,
        stored_default: Option<&str>,
    ) -> Vec<Widening> {
        let is_owner = job.user == self.cx.host.owner();
        let account = Account { user: job.user, bank: &job.bank, is_owner, stored_default };
        let Some([overall, in_queue]) = passage.widen_by else { return Vec::new() };
        let needed = [
            (overall > 0).then(|| widening::of_association(answer, &account, overall)),
            (in_queue > 0).then(|| widening::of_queue(answer, &job.queue, in_queue)),
        ];
        needed.into_iter().flatten().collect::<Option<_>>().unwrap_or_default()
    }

    async fn stored_default_bank(&self, job: &JobFacts) -> Option<String> {
        #[derive(Deserialize)]
        struct Row {
            userid: u32,
            default_bank: String,
        }
        let fields = "userid,default_bank";
        let request = json!({"bank": job.bank, "fields": fields, "json": true, "format": ""});
        let mut reply = pin!(self.cx.host.rpc("accounting.list_users", &request));
        let mut patience = pin!(self.cx.host.sleep(DATABASE_PATIENCE));
        let answer = poll_fn(|task| match reply.as_mut().poll(task) {
            Poll::Ready(answer) => Poll::Ready(answer.ok()),
            Poll::Pending => patience.as_mut().poll(task).map(|()| None),
        });
        let answer: Value = serde_json::from_str(&answer.await?).ok()?;
        let rows: Vec<Row> = serde_json::from_str(answer["list_users"].as_str()?).ok()?;
        rows.into_iter().find(|row| row.userid == job.user).map(|row| row.default_bank)
    }
}
