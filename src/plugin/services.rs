// SPDX-License-Identifier: LGPL-3.0-only

//! The plugin's services and its answer to `flux jobtap query`. docs/formats.md lists them.

use super::admission::OWN_QUERY;
use super::config::Config;
use super::context::{Context, STOPPED};
use super::following::Following;
use super::guest_log::GuestLog;
use super::orders;
use super::prologs::Prologs;
use super::requeue::Requeues;
use super::status::Reporter;
use super::store::Store;
use super::survey::Surveyor;
use super::tracker::Tracker;
use super::work::Work;
use crate::ffi::{Args, Level, Request, Service};
use killbot_engine::stored::Mark;
use killbot_engine::view::{ClusterSnapshot, JobIds, Why, WhyAnswer};
use killbot_engine::{JobId, Reason, Warning};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::cell::Cell;
use std::ffi::c_int;
use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::rc::Rc;

pub const SERVICES: &[Service] = &[
    Service { name: c"status", for_guests: true },
    Service { name: c"why", for_guests: true },
    Service { name: c"list", for_guests: true },
    Service { name: c"checkpoint", for_guests: true },
    Service { name: c"stopping", for_guests: true },
    Service { name: c"settings", for_guests: true },
    Service { name: c"defaults", for_guests: true },
    Service { name: c"latest", for_guests: true },
    Service { name: c"owed", for_guests: true },
    Service { name: c"withdraw", for_guests: true },
    Service { name: c"log", for_guests: true },
    Service { name: c"flush", for_guests: false },
    Service { name: c"preempt", for_guests: false },
    Service { name: c"unpreempt", for_guests: false },
    Service { name: c"protect", for_guests: false },
    Service { name: c"pause", for_guests: false },
    Service { name: c"jobs", for_guests: false },
    Service { name: c"cluster", for_guests: false },
    #[cfg(debug_assertions)]
    Service { name: c"inject", for_guests: false },
];

/// The share of the job manager's time that guests may use, and the seconds that they may save up.
const GUEST_SHARE: f64 = 0.02;
const GUEST_BURST: f64 = 0.1;

type Answer = Result<String, (c_int, String)>;

/// How far into the future guests have used up their share.
#[derive(Clone, Copy, Debug, Default)]
struct GuestTime(f64);

impl GuestTime {
    fn is_spent(self, now: f64) -> bool {
        self.0 > now
    }

    fn after_using(self, began: f64, ended: f64) -> Self {
        Self(self.0.max(began - GUEST_BURST / GUEST_SHARE) + (ended - began) / GUEST_SHARE)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Stopping {
    id: JobId,
    saved: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct About {
    id: JobId,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Paging<T = JobId> {
    after: Option<T>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Pause {
    paused: bool,
}

fn read<T: DeserializeOwned>(request: &Request) -> Result<T, (c_int, String)> {
    let payload = if request.payload.is_empty() { "{}" } else { &request.payload };
    serde_json::from_str(payload).map_err(|error| (libc::EPROTO, format!("bad request: {error}")))
}

fn write(answer: &impl Serialize) -> Answer {
    serde_json::to_string(answer).map_err(|error| (libc::EIO, error.to_string()))
}

pub struct Services {
    cx: Rc<Context>,
    config: Rc<Config>,
    prologs: Rc<Prologs>,
    store: Rc<Store>,
    surveyor: Rc<Surveyor>,
    tracker: Rc<Tracker>,
    requeues: Rc<Requeues>,
    following: Rc<Following>,
    work: Rc<Work>,
    reporter: Reporter,
    guest_log: GuestLog,
    guest_time: Cell<GuestTime>,
    /// All that was there at the load has been read.
    caught_up: Cell<bool>,
}

impl Services {
    pub fn new(
        reporter: Reporter,
        following: Following,
        prologs: &Rc<Prologs>,
        store: &Rc<Store>,
        surveyor: &Rc<Surveyor>,
        tracker: &Rc<Tracker>,
        work: &Rc<Work>,
    ) -> Rc<Self> {
        Rc::new(Self {
            cx: reporter.cx.clone(),
            config: reporter.config.clone(),
            requeues: reporter.requeues.clone(),
            guest_log: GuestLog::new(&reporter.cx, &reporter.config, store),
            reporter,
            following: Rc::new(following),
            prologs: prologs.clone(),
            store: store.clone(),
            surveyor: surveyor.clone(),
            tracker: tracker.clone(),
            work: work.clone(),
            guest_time: Cell::default(),
            caught_up: Cell::new(false),
        })
    }

    pub fn serve(self: &Rc<Self>, request: Request) {
        // A submission that this put off would silently go without its queue's default.
        if request.service == "defaults" {
            let answer = self.following.defaults(request.user);
            return request.answer(write(&answer));
        }
        let began = self.cx.now();
        let is_guest = !request.is_from_owner();
        if is_guest && self.guest_time.get().is_spent(began) {
            return request.answer(Err((libc::EAGAIN, "killbot is busy; try again".into())));
        }
        let trouble = self.trouble();
        if trouble.is_none() {
            self.prologs.ask_now();
        }
        match request.service.as_str() {
            "status" if !is_guest && trouble.is_none() => {
                self.cx.host.spawn(self.clone().fresh_status(request))
            }
            "status" => {
                let answer = self.status(&request, trouble);
                request.answer(answer);
            }
            _ if trouble.is_some() => request.answer(Err((libc::EIO, trouble.unwrap_or_default()))),
            _ if self.is_loading() => {
                request.answer(Err((libc::EAGAIN, "killbot is loading".into())))
            }
            "pause" => self.pause(request),
            "flush" => {
                self.work.record();
                self.store.answer_once_stored(request);
            }
            "log" => self.cx.host.spawn(self.clone().log(request)),
            "latest" => self.cx.host.spawn(self.clone().latest(request)),
            "withdraw" => self.cx.host.spawn(self.clone().withdraw(request)),
            "cluster" => self.cx.host.spawn(self.clone().describe_cluster(request)),
            _ => {
                let answer = self.answer(&request);
                request.answer(answer);
            }
        }
        if is_guest {
            self.charge_guests(began);
        }
    }

    fn charge_guests(&self, since: f64) {
        self.guest_time.set(self.guest_time.get().after_using(since, self.cx.now()));
    }

    fn trouble(&self) -> Option<String> {
        let panic = self.cx.panic().map(|message| format!("{STOPPED}: {message}"));
        panic.or_else(|| self.store.trouble())
    }

    /// True until the state and every job that was there at the load have been read.
    pub fn is_loading(&self) -> bool {
        if !self.caught_up.get() {
            self.caught_up.set(self.store.is_loaded() && self.tracker.is_caught_up());
        }
        !self.caught_up.get()
    }

    /// An operator who has just mended what a notice names should not be told of it again.
    async fn fresh_status(self: Rc<Self>, request: Request) {
        self.reporter.notices.refresh().await;
        let answer = self.status(&request, self.trouble());
        request.answer(answer);
    }

    fn status(&self, request: &Request, trouble: Option<String>) -> Answer {
        let mut status = self.reporter.status((!request.may_see_all()).then_some(request.user));
        status.trouble = trouble.or(status.trouble);
        write(&status)
    }

    fn answer(&self, request: &Request) -> Answer {
        let now = self.cx.now();
        let user = (!request.may_see_all()).then_some(request.user);
        match request.service.as_str() {
            "list" => {
                let mut page = self.cx.engine_mut().list(now, user, read::<Paging>(request)?.after);
                for row in page.jobs.iter_mut().filter(|_| user.is_some()) {
                    self.hide_preemptor(row.victim.party.job, &mut row.warning);
                }
                write(&page)
            }
            "jobs" => write(&self.cx.engine_mut().snapshot(now, read::<Paging>(request)?.after)),
            "why" => {
                let id = self.own_job(request, request.may_see_all())?;
                let mut why = self.cx.engine_mut().why(now, id);
                if why == Why::Queued {
                    // It may have come to DEPEND unheard.
                    self.tracker.look_up(id);
                    why = self.cx.engine_mut().why(now, id);
                }
                let (mut hold, hides) =
                    (self.cx.engine().hold_of(id), user.is_some() && self.config.is_private());
                if let Some(hold) = hold.as_mut().filter(|_| hides) {
                    hold.job = None;
                }
                if let Why::Waits {
                    reason: Reason::Behind { job } | Reason::Expedited { job },
                    ..
                } = &mut why
                {
                    job.take_if(|_| hides);
                }
                if let Why::Running { warning, .. } = &mut why
                    && user.is_some()
                {
                    self.hide_preemptor(id, warning);
                }
                let suspended = !self.cx.engine().may_kill();
                let (terms, no_requeue) = (self.cx.engine().terms(id), self.requeues.why_not(id));
                write(&WhyAnswer { time: now, why, terms, suspended, hold, no_requeue })
            }
            "checkpoint" => {
                let id = self.own_job(request, request.is_from_owner())?;
                if !self.cx.engine_mut().handle_checkpoint(now, id) {
                    return Err((libc::EINVAL, format!("job {id} is not running")));
                }
                self.tracker.warnings().mark(id, Mark::Checkpoint);
                Ok("{}".into())
            }
            "stopping" => {
                let Stopping { id, saved } = read(request)?;
                self.check_own(request, id, false)?;
                if !self.tracker.warnings().hear_of_stop(id, saved) {
                    return Err((libc::EINVAL, format!("job {id} is not acting on a warning")));
                }
                Ok("{}".into())
            }
            "owed" => write(&json!({"time": now, "jobs": self.requeues.owed(Some(request.user))})),
            "settings" => write(self.cx.engine().settings()),
            "preempt" => {
                let rulings = orders::preempt(&self.cx, request.user, &read(request)?);
                write(&rulings.map_err(|cause| (libc::EINVAL, cause))?)
            }
            "unpreempt" => write(&orders::unpreempt(&self.cx, read(request)?)),
            "protect" => match orders::protect(&self.cx, request.user, read(request)?) {
                Ok(()) => Ok("{}".into()),
                Err(cause) => Err((libc::EINVAL, cause)),
            },
            "inject" => {
                self.cx.faults.set(read(request)?);
                Ok("{}".into())
            }
            _ => Err((libc::ENOSYS, "no such service".into())),
        }
    }

    fn hide_preemptor(&self, job: JobId, warning: &mut Option<Warning>) {
        warning.iter_mut().for_each(|it| it.waiter = self.cx.shown_to(job, it.waiter));
    }

    /// The job asked about. A guest cannot tell another's job from one that does not exist.
    fn own_job(&self, request: &Request, any_will_do: bool) -> Result<JobId, (c_int, String)> {
        let About { id } = read(request)?;
        self.check_own(request, id, any_will_do)
    }

    fn check_own(
        &self,
        request: &Request,
        id: JobId,
        any_will_do: bool,
    ) -> Result<JobId, (c_int, String)> {
        let is_own = self.cx.engine().facts(id).is_some_and(|job| job.user == request.user);
        if any_will_do || is_own {
            Ok(id)
        } else {
            Err((libc::EPERM, "not an active job of yours".into()))
        }
    }

    fn pause(&self, request: Request) {
        let paused = match read::<Pause>(&request) {
            Ok(pause) => pause.paused,
            Err(error) => return request.answer(Err(error)),
        };
        self.cx.host.log(Level::Info, if paused { "paused" } else { "resumed" });
        self.cx.engine_mut().set_paused(self.cx.now(), paused);
        self.store.set_paused(paused, request);
    }

    async fn latest(self: Rc<Self>, request: Request) {
        let answer = match read(&request) {
            Ok(JobIds { ids }) => {
                let user = (!request.may_see_all()).then_some(request.user);
                self.following.latest(user, &ids).await.and_then(|answer| write(&answer))
            }
            Err(error) => Err(error),
        };
        request.answer(answer);
    }

    /// Its work comes after the request's turn, and counts against the guests' share all the same.
    async fn log(self: Rc<Self>, request: Request) {
        let answer = {
            let mut answer = pin!(async {
                let Paging::<u64> { after } = read(&request)?;
                let page = self.guest_log.page(request.user, after).await;
                write(&page.map_err(|error| (libc::EIO, error.to_string()))?)
            });
            let charged = poll_fn(|waker| {
                let (began, progress) = (self.cx.now(), answer.as_mut().poll(waker));
                self.charge_guests(began);
                progress
            });
            charged.await
        };
        request.answer(answer);
    }

    async fn withdraw(self: Rc<Self>, request: Request) {
        let answer = match read(&request) {
            Ok(About { id }) => {
                let withdrawn = self.following.withdraw(request.user, request.is_from_owner(), id);
                withdrawn.await.map(|()| "{}".into())
            }
            Err(error) => Err(error),
        };
        request.answer(answer);
    }

    async fn describe_cluster(self: Rc<Self>, request: Request) {
        let survey = self.surveyor.describe(self.config.queues()).await;
        let survey = survey.map_err(|error| (libc::EIO, error.to_string()));
        request.answer(survey.and_then(|(survey, scheduler_details)| {
            let engine = self.cx.engine();
            write(&ClusterSnapshot {
                time: self.cx.now(),
                settings: engine.settings().clone(),
                paused: engine.is_paused(),
                execution: self.surveyor.execution(),
                survey,
                scheduler_details,
                recent_kills: engine.recent_kills().collect(),
                recent_kills_by_user: engine.recent_kills_by_user().collect(),
                groups: engine.groups().clone(),
            })
        }));
    }

    /// It holds no time, so it reads the same twice when nothing has happened.
    pub fn query(&self, args: &Args) -> io::Result<()> {
        if args.read(|query| query.get(OWN_QUERY).is_some()).unwrap_or(false) {
            return Ok(());
        }
        let engine = self.cx.engine();
        let (eligible, ageing) = engine.preemptible_counts(self.cx.now());
        let working = !self.cx.has_stopped();
        let kill_active =
            working && !engine.is_paused() && eligible > 0 && engine.has_waiting_jobs();
        let state = json!({
            "eligible-victims": eligible,
            "kill-active": kill_active,
            "age-active": working && !kill_active && ageing > 0,
            "kills": engine.counters().kills,
            "failed-kills": engine.counters().failed_kills,
            "paused": engine.is_paused(),
            "loading": self.is_loading() || (working && self.reporter.followers.is_recovering()),
            "version": env!("CARGO_PKG_VERSION"),
            "panic": self.cx.panic(),
        });
        [json!(engine.settings()), state]
            .iter()
            .filter_map(|part| part.as_object())
            .try_for_each(|part| args.answer(part))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn guests_may_use_a_burst_and_then_only_their_share() {
        let within_burst = GuestTime::default().after_using(100.0, 100.0 + GUEST_BURST / 2.0);
        assert!(!within_burst.is_spent(100.0 + GUEST_BURST));
        let over = GuestTime::default().after_using(100.0, 100.0 + GUEST_BURST + GUEST_SHARE);
        assert_eq!((over.is_spent(100.9), over.is_spent(101.1)), (true, false));
    }
}
