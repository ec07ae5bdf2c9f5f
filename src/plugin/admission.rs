// SPDX-License-Identifier: LGPL-3.0-only

//! What the plugin accepts or refuses: submissions and updates. Flux may carry out an update long
//! after it was checked, so `caps` has the last word.

use super::caps;
use super::context::Context;
use super::decode::{self, Tree};
use super::requeue::Arrivals;
use crate::ffi::{Args, JobState};
use killbot_engine::JobId;
use killbot_engine::model::accounting::Accounting;
use killbot_engine::model::duration;
use serde::Deserialize;
use serde_json::{Map, json};
use std::cell::RefCell;
use std::error::Error;
use std::ffi::CStr;
use std::rc::Rc;

/// Marks our own `plugin.query`, which we do not answer.
pub const OWN_QUERY: &CStr = c"from-killbot";
/// Any user can have flux-accounting asked, so its answer is kept for this many times what it took.
const REST_FACTOR: f64 = 50.0;
const COUNTED_TWICE: &str = "preemptible-after: flux-accounting would count this waiting job twice \
    against its limit on waiting jobs; lower it once the job runs, or submit the job again";

/// None if flux-accounting is not loaded, and an error if its answer is not understood.
type Answer = Option<Result<Accounting, ()>>;

pub struct Admission {
    cx: Rc<Context>,
    arrivals: Rc<Arrivals>,
    /// With the time until which it is kept.
    accounting: RefCell<(f64, Answer)>,
}

impl Admission {
    pub fn new(cx: &Rc<Context>, arrivals: &Rc<Arrivals>) -> Self {
        Self { cx: cx.clone(), arrivals: arrivals.clone(), accounting: RefCell::default() }
    }

    /// Flux also calls this for an update, with the jobspec as it would become.
    pub fn check_jobspec(&self, args: &Args) -> Result<(), Box<dyn Error>> {
        let header = args.job()?;
        let (id, job) = (JobId(header.id), args.read(|job| decode::standing(job))?);
        let (class, queue) = (job.class.clone(), job.queue.clone());
        let engine = self.cx.engine();
        if header.state == JobState::New {
            args.read(|job| decode::wishes(job))??;
            // A requeue that is over a cap was let in before it, and is lowered to it.
            let class = class?.filter(|_| !self.arrivals.has_met(id));
            engine.settings().class_in_queue(&queue, class)?;
        } else if let (Ok(class), Some(old)) = (class, engine.facts(id)) {
            let bank = args.read(|job| decode::attribute(job, c"bank"))?;
            let has_started = matches!(header.state, JobState::Run | JobState::Cleanup);
            if has_started
                && caps::changes_terms(
                    engine.settings(),
                    &old.bank,
                    bank.as_str().unwrap_or_default(),
                )
            {
                return Err("bank: a running job's cannot be changed to or from one that has a tier or a share".into());
            }
            // The new queue's limit on time would be checked against the cut one.
            if queue != old.queue && args.read(|job| decode::uncut_limit(job).is_some())? {
                return Err(
                    "queue: the job's time limit is cut for a few seconds; try again".into()
                );
            }
            // A running job that began before a cap may keep its class, or lower it.
            if queue != old.queue {
                engine.settings().class_in_queue(&queue, job.own_class()?)?;
            } else if class.is_some_and(|class| class > old.class) {
                engine.settings().class_in_queue(&queue, class)?;
            }
        }
        Ok(())
    }

    pub fn check_class_update(&self, args: &Args) -> Result<(), Box<dyn Error>> {
        let (header, new) =
            (args.job()?, args.read(|update| decode::class(update.get(c"value")))??);
        let old = args.read(|job| decode::standing(job))?.class.unwrap_or(None);
        let [new, old] = [new, old].map(|class| class.unwrap_or(f64::INFINITY));
        if matches!(header.state, JobState::Run | JobState::Cleanup) && new > old {
            let old = duration::format(old);
            return Err(format!(
                "preemptible-after: a running job's can be lowered from {old}, but not raised"
            )
            .into());
        }
        if header.state == JobState::Sched && self.counts_against_a_limit(JobId(header.id)) {
            return Err(COUNTED_TWICE.into());
        }
        // RFC 14 has a number, whatever was typed.
        let updates = json!({"attributes.system.preemptible-after": duration::to_number(new)});
        Ok(args.answer(&Map::from_iter([("updates".into(), updates)]))?)
    }

    /// flux-accounting counts a job each time that it enters SCHED, as it does after any update, and
    /// uncounts it once. Under a limit on waiting jobs, that strands the user's later jobs.
    fn counts_against_a_limit(&self, id: JobId) -> bool {
        let job = self.cx.engine().facts(id).filter(|job| !job.bank.is_empty()).cloned();
        let Some(job) = job else { return false };
        let began = self.cx.now();
        if self.accounting.borrow().0 <= began {
            let answer = self.ask_accounting(id);
            self.accounting.replace((began + REST_FACTOR * (self.cx.now() - began), answer));
        }
        let spares = |it: &Accounting| it.lets_any_number_wait(job.user, &job.bank, &job.queue);
        self.accounting.borrow().1.as_ref().is_some_and(|answer| !answer.as_ref().is_ok_and(spares))
    }

    /// The update cannot wait for a reply, so the plugins are called in place.
    fn ask_accounting(&self, job: JobId) -> Answer {
        let question = json!({OWN_QUERY.to_string_lossy(): true}).to_string();
        let Ok(answers) = self.cx.host.call_plugins(job.0, c"plugin.query", &question) else {
            return Some(Err(()));
        };
        let answer = answers.read_answer(|all| {
            all.member(c"mf_priority_map").map(|_| Accounting::deserialize(all).map_err(drop))
        });
        answer.ok().flatten()
    }
}
