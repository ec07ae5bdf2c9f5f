// SPDX-License-Identifier: LGPL-3.0-only

//! Asks the instance what no callback reports. Nothing here blocks, and nothing asks for the
//! list of allocated resources, which would stall the job manager.

use super::answers::{self, Cleaning, QueueStatus, ResourceStatus};
use super::context::Context;
use super::down::DownNodes;
use super::priorities::Priorities;
use super::prologs::Prologs;
use super::{decode, depths, estimates, eventlog, notices};
use killbot_engine::model::accounting::{self, Accounting};
use killbot_engine::model::idset::IdSet;
use killbot_engine::model::resources::{Execution, NodeAmount};
use killbot_engine::{
    Depths, Housekeeping, Inventory, JobId, LimitSurvey, Policy, Query, Scheduler,
    SchedulerDetails, Survey, stored,
};
use serde_json::{Value, json};
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::rc::Rc;
use std::sync::Arc;

const FLUXION: &str = "sched-fluxion-qmanager";
/// Jobs in housekeeping whose R is read in one survey. The rest count as whole nodes till then.
const HOUSEKEEPING_LOOKUPS: usize = 64;
/// Seconds after a survey, and then between tries, for an estimate that it did not find.
const ESTIMATE_PAUSES: [f64; 3] = [0.25, 1.0, 4.0];

/// What is kept from one survey to the next.
#[derive(Debug, Default)]
struct Known {
    /// The module that provides `sched`.
    module: Option<String>,
    depths: BTreeMap<Arc<str>, Depths>,
    /// Of every queue that has been asked about.
    parents: BTreeMap<Arc<str>, Arc<str>>,
    r_text: String,
    execution: Execution,
    nodes: Vec<NodeAmount>,
    housekeeping: BTreeMap<JobId, Vec<NodeAmount>>,
}

impl Known {
    fn details(&self, estimates: Vec<(JobId, f64)>) -> SchedulerDetails {
        let mut parents = self.parents.clone();
        // A Fluxion that is older than virtual queues gives each a list of its own.
        parents.retain(|queue, _| !self.depths.contains_key(queue));
        SchedulerDetails { depths: self.depths.clone(), parents, estimates }
    }
}

/// Under first come, first served, an estimate is only a forecast.
fn makes_reservations(scheduler: &Scheduler) -> bool {
    let mut of_queues = scheduler.queue_policies.iter().flat_map(BTreeMap::values);
    scheduler.policy == Policy::Backfill || of_queues.any(|&policy| policy == Policy::Backfill)
}

fn about<E: std::fmt::Display>(what: &'static str) -> impl Fn(E) -> io::Error {
    move |error| io::Error::other(format!("{what}: {error}"))
}

pub struct Surveyor {
    cx: Rc<Context>,
    priorities: Rc<Priorities>,
    prologs: Rc<Prologs>,
    down: DownNodes,
    known: RefCell<Known>,
    awaits_estimates: Cell<bool>,
}

impl Surveyor {
    pub fn new(cx: &Rc<Context>, priorities: &Rc<Priorities>, prologs: &Rc<Prologs>) -> Rc<Self> {
        Rc::new(Self {
            cx: cx.clone(),
            priorities: priorities.clone(),
            prologs: prologs.clone(),
            down: DownNodes::new(cx),
            known: RefCell::default(),
            awaits_estimates: Cell::new(false),
        })
    }

    /// As of the last survey.
    pub fn scheduler_module(&self) -> Option<String> {
        self.known.borrow().module.clone()
    }

    /// The instance's resources, as of the last survey.
    pub fn execution(&self) -> Execution {
        self.known.borrow().execution.clone()
    }

    /// A survey of these queues that the engine did not ask for.
    pub async fn describe(&self, queues: Vec<Arc<str>>) -> io::Result<(Survey, SchedulerDetails)> {
        self.priorities.recheck();
        let (survey, details, _) = self.survey(&Query { queues, ..Query::default() }).await?;
        Ok((survey, details))
    }

    pub async fn answer_engine(self: Rc<Self>, query: Query) {
        let answer = self.survey(&query).await;
        self.cx.faults.trip("task");
        if self.cx.has_stopped() {
            return;
        }
        self.priorities.recheck();
        self.prologs.ask_now();
        let mut estimated = None;
        let answer = answer.map_err(|error| error.to_string()).map(|(survey, details, limits)| {
            estimated = makes_reservations(&survey.scheduler).then_some(details.estimates.len());
            self.cx.engine_mut().set_scheduler_details(details);
            (survey, limits)
        });
        self.cx.engine_mut().handle_survey(self.cx.now(), query.ticket, answer);
        if estimated.is_some_and(|count| count < self.cx.engine().wanted_estimates().count()) {
            self.await_estimates().await;
        }
    }

    /// The scheduler annotates a job only some time after it has seen it, and no callback says so.
    async fn await_estimates(&self) {
        if self.awaits_estimates.replace(true) {
            return;
        }
        for pause in ESTIMATE_PAUSES {
            self.cx.host.sleep(pause).await;
            let estimates = estimates::read(&self.cx).await;
            if self.cx.has_stopped() {
                break;
            }
            self.cx.engine_mut().set_scheduler_details(self.known.borrow().details(estimates));
        }
        self.awaits_estimates.set(false);
    }

    /// The scheduler is asked before the resources. Its answer shows that it has seen all that was sent before,
    /// and however long it takes, the rest is fresh.
    async fn survey(&self, query: &Query) -> io::Result<(Survey, SchedulerDetails, LimitSurvey)> {
        notices::look_for_accounting(&self.cx).await;
        let scheduler = self.scheduler().await.map_err(about("scheduler"))?;
        let is_fluxion = scheduler.queue_policies.is_some();
        let down = if is_fluxion { self.down.ask().await } else { Some(IdSet::default()) };
        let reserves = makes_reservations(&scheduler);
        let estimates = if reserves { estimates::read(&self.cx).await } else { Vec::new() };
        let resources = self.cx.host.rpc("resource.status", &json!({}));
        let stats = self.cx.host.rpc("job-manager.stats-get", &json!({}));
        let ask = |name: &str| if name.is_empty() { json!({}) } else { json!({"name": name}) };
        let queues =
            query.queues.iter().map(|q| (q, self.cx.host.rpc("job-manager.queue-status", &ask(q))));
        let queues: Vec<_> = queues.collect();

        let unusable = self.read_resources(&resources.await.map_err(about("resource.status"))?);
        let unusable = self.down.add_to(&unusable.map_err(about("resource.status"))?, down);
        let housekeeping = self.read_housekeeping(&stats.await?).map_err(about("housekeeping"))?;
        let mut survey = Survey { scheduler, unusable, housekeeping, ..Survey::default() };
        for (queue, reply) in queues {
            let QueueStatus { start, parent } = match reply.await {
                Ok(status) => serde_json::from_str(&status)?,
                // The queue is no longer configured.
                Err(error) if error.kind() == ErrorKind::InvalidInput => {
                    QueueStatus { start: false, parent: None }
                }
                Err(error) => return Err(about("queue status")(error)),
            };
            survey.stopped_queues.extend((!start).then(|| queue.clone()));
            let parents = &mut self.known.borrow_mut().parents;
            parents.remove(queue);
            parents.extend(parent.map(|parent| (queue.clone(), parent)));
        }
        let details = self.known.borrow().details(estimates);
        Ok((survey, details, self.limits(query).await?))
    }

    async fn scheduler(&self) -> io::Result<Scheduler> {
        if let Some(module) = self.scheduler_module()
            && let Ok(scheduler) = self.ask_scheduler(&module).await
        {
            return Ok(scheduler);
        }
        let list: Value =
            serde_json::from_str(&self.cx.host.rpc("module.list", &json!({})).await?)?;
        let module = answers::scheduler_module(&list).ok_or(io::Error::other("none is loaded"))?;
        self.known.borrow_mut().module = Some(module.into());
        self.ask_scheduler(module).await
    }

    async fn ask_scheduler(&self, module: &str) -> io::Result<Scheduler> {
        if module == FLUXION {
            let queueing = self.cx.host.rpc(&format!("{FLUXION}.params"), &json!({}));
            let matching = self.cx.host.rpc("sched-fluxion-resource.params", &json!({}));
            let (queueing, matching) = (queueing.await?, matching.await?);
            let queueing = serde_json::from_str(&queueing)?;
            self.known.borrow_mut().depths = depths::by_queue(&queueing);
            return Ok(answers::fluxion(&queueing, &serde_json::from_str(&matching)?));
        }
        self.cx.host.rpc(&format!("{module}.ping"), &json!({})).await?;
        self.known.borrow_mut().depths.clear();
        Ok(answers::scheduler_named(module))
    }

    /// Brings the inventory up to date, and returns the unusable ranks.
    fn read_resources(&self, answer: &str) -> io::Result<IdSet> {
        let status: ResourceStatus = serde_json::from_str(answer)?;
        let mut known = self.known.borrow_mut();
        if known.r_text != status.r.get() {
            let execution = status.execution()?;
            let inventory = Inventory::from_r(&execution).map_err(io::Error::other)?;
            known.nodes.clone_from(&inventory.nodes);
            (known.r_text, known.execution) = (status.r.get().into(), execution);
            self.cx.engine_mut().set_inventory(inventory);
        }
        status.unusable()
    }

    fn read_housekeeping(&self, answer: &str) -> io::Result<Vec<Housekeeping>> {
        let running = answers::housekeeping(answer)?;
        let mut known = self.known.borrow_mut();
        let mut earlier = std::mem::take(&mut known.housekeeping);
        let mut lookups = 0..HOUSEKEEPING_LOOKUPS;
        let mut jobs = Vec::new();
        for (job, Cleaning { t_start, allocated }) in running {
            let whole =
                earlier.remove(&job).or_else(|| lookups.next().and_then(|_| self.shares_of(job)));
            let source = whole.as_ref().unwrap_or(&known.nodes);
            let share_on =
                |rank| Some(source[source.binary_search_by_key(&rank, |s| s.rank).ok()?]);
            let shares = allocated.iter().filter_map(share_on).collect();
            jobs.push(Housekeeping { job, since: t_start + self.cx.clock.shift(), shares });
            known.housekeeping.extend(whole.map(|whole| (job, whole)));
        }
        Ok(jobs)
    }

    fn shares_of(&self, job: JobId) -> Option<Vec<NodeAmount>> {
        let allocated = self.cx.host.look_up(job.0)?.read(|job| decode::allocated(job));
        Some(allocated.ok()?.ok()?.0)
    }

    async fn limits(&self, query: &Query) -> io::Result<LimitSurvey> {
        let mut survey = LimitSurvey::default();
        if !query.accounting {
            return Ok(survey);
        }
        let answer =
            self.cx.host.rpc("job-manager.jobtap-query", &json!({"name": accounting::PLUGIN}));
        let eventlogs: Vec<_> =
            query.dependents.iter().map(|&id| (id, eventlog::read(&self.cx, id))).collect();
        survey.accounting = match answer.await {
            Ok(answer) => Some(Accounting::parse(&self.cx.faults.accounting(answer))),
            // It is not loaded.
            Err(_) => None,
        };
        for (id, eventlog) in eventlogs {
            survey
                .dependencies
                .extend(eventlog.await.ok().map(|log| (id, stored::dependencies(&log))));
        }
        Ok(survey)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_virtual_queue_with_a_list_of_its_own_has_no_parent() {
        let parents = [("fast".into(), "batch".into())].into();
        let mut known = Known { parents, ..Known::default() };
        assert_eq!(known.details(Vec::new()).parents, known.parents);
        known.depths.insert("fast".into(), Depths { queue: 32, reservations: 0 });
        assert!(known.details(Vec::new()).parents.is_empty());
    }
}
