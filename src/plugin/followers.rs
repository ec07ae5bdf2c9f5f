// SPDX-License-Identifier: LGPL-3.0-only

//! Jobs that depend on one which may be requeued, and that follow it from id to id.
//!
//! Flux would judge the dependency when the first id ends. So its scheme is replaced by one of
//! ours, which only this plugin can meet: without the plugin such a job waits, and is never
//! started early or failed.

use super::context::Context;
use super::decode::{self, Tree};
use super::defaults::Defaults;
use super::dependency::{self, After, End, OUR_PREFIX};
use super::eventlog;
use super::latest::{Finder, Progress};
use super::runs::Runs;
use crate::ffi::{Args, JobState};
use killbot_engine::JobId;
use killbot_engine::stored::{self, Mark};
use serde_json::{Value, json};
use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::error::Error;
use std::rc::Rc;

/// Followers that are dealt with in one go.
const SLICE: usize = 16;
const RETRY_AFTER: f64 = 1.0;
const LOST_TRACK: &str =
    "its job was purged while killbot was not loaded, so how that ended is unknown";

#[derive(Clone, Debug)]
struct Follower {
    job: JobId,
    after: After,
    label: String,
}

enum Chore {
    /// It is older than the load, and may have followed its target some way already.
    Recover(Follower, JobId),
    /// A target may have ended, or been requeued.
    Look(JobId),
}

pub struct Followers {
    cx: Rc<Context>,
    defaults: Rc<Defaults>,
    finder: Rc<Finder>,
    runs: Rc<Runs>,
    by_target: RefCell<BTreeMap<JobId, Vec<Follower>>>,
    chores: RefCell<VecDeque<Chore>>,
    is_working: Cell<bool>,
    /// The followers from before the load have all been looked at.
    has_recovered: Cell<bool>,
}

impl Followers {
    pub fn new(
        cx: &Rc<Context>,
        defaults: &Rc<Defaults>,
        finder: &Rc<Finder>,
        runs: &Rc<Runs>,
    ) -> Rc<Self> {
        let (cx, defaults, finder, runs) =
            (cx.clone(), defaults.clone(), finder.clone(), runs.clone());
        let (by_target, chores, is_working, has_recovered) = Default::default();
        Rc::new(Self { cx, defaults, finder, runs, by_target, chores, is_working, has_recovered })
    }

    /// Gives our scheme to a dependency that is to follow its target. Returns whether it did.
    pub fn take_over(&self, user: u32, dependency: &mut Value) -> bool {
        let scheme = dependency["scheme"].as_str().filter(|it| After::of_scheme(it).is_some());
        let Some(scheme) = scheme.filter(|_| self.followed(user, dependency).is_some()) else {
            return false;
        };
        dependency["scheme"] = format!("{OUR_PREFIX}{scheme}").into();
        true
    }

    /// Whether it is an `afterstart` that Flux would refuse, for it has purged the run that met it.
    pub fn has_started_long_ago(&self, user: u32, dependency: &Value) -> bool {
        dependency["scheme"] == "afterstart"
            && self.followed(user, dependency).is_some_and(|target| {
                self.cx.state_of(target).is_none() && self.finder.may_come_back(target)
            })
    }

    /// A dependency's target, if it is a job of that user whose dependents follow it.
    fn followed(&self, user: u32, dependency: &Value) -> Option<JobId> {
        let target = JobId(self.cx.host.parse_job_id(dependency["value"].as_str()?)?);
        let is_followed = match self.defaults.wishes_of(target) {
            Some(wishes) => {
                // Flux can judge one that ended with no word from us, and can refuse the dependent at
                // once. After a restart it knows of no event, not even the first.
                let is_plain = self.cx.state_of(target) == Some(JobState::Inactive)
                    && self.cx.host.has_event(target.0, c"validate")
                    && !self.cx.host.has_event(target.0, c"killbot");
                wishes.requeue > 0 && wishes.dependents_follow == Some(true) && !is_plain
            }
            None => self.runs.line_of(target).is_some(),
        };
        Some(target).filter(|&it| is_followed && self.finder.user_of(it) == Some(user))
    }

    /// Has a job that is in DEPEND also wait for the last run of `target`.
    pub fn add(&self, job: JobId, target: JobId) {
        let value = target.to_string();
        let dependency = json!({"scheme": format!("{OUR_PREFIX}afterany"), "value": value});
        let follower = Follower { job, after: After::Any, label: After::Any.label(&value) };
        let is_known = |it: &Follower| it.job == job && it.label == follower.label;
        let latest = self.runs.line_of(target).map_or(target, |line| line.latest);
        let has_it = [target, latest]
            .iter()
            .any(|id| self.by_target.borrow().get(id).is_some_and(|it| it.iter().any(is_known)));
        if has_it || dependencies_of(&self.cx, job).contains(&dependency) {
            return;
        }
        self.cx.report_on(
            "add a dependency to",
            job,
            self.cx.host.add_dependency(job.0, &follower.label),
        );
        self.follow(follower, target);
        // A later load learns of it from the jobspec. flux-accounting allows no update before `job.new`.
        let cx = self.cx.clone();
        self.cx.host.spawn(async move {
            while cx.state_of(job) == Some(JobState::New) {
                cx.host.sleep(0.0).await;
            }
            let dependencies = [dependencies_of(&cx, job), vec![dependency]].concat();
            eventlog::update_jobspec(&cx, job, &json!({dependency::KEY: dependencies}));
        });
    }

    /// Flux calls this for each dependency of ours at submission, at a load and at a restart.
    pub fn on_dependency(&self, args: &Args) -> Result<(), Box<dyn Error>> {
        let [scheme, value] = args.read(|args| {
            [c"scheme", c"value"].map(|key| decode::text(args.at(&[c"dependency", key])).to_owned())
        })?;
        let after = scheme.strip_prefix(OUR_PREFIX).and_then(After::of_scheme);
        let after = after.ok_or("killbot has no such dependency scheme")?;
        let target =
            self.cx.host.parse_job_id(&value).map(JobId).ok_or("the dependency names no job")?;
        let header = args.job()?;
        let follower = Follower { job: JobId(header.id), after, label: after.label(&value) };
        if header.state != JobState::New {
            self.chores.borrow_mut().push_back(Chore::Recover(follower, target));
        } else if self.finder.user_of(target) == self.cx.user_of(follower.job) {
            self.cx.host.add_dependency(header.id, &follower.label)?;
            self.follow(follower, target);
        } else {
            return Err(format!("{scheme}: {target} is no job of yours").into());
        }
        Ok(())
    }

    /// A job has become inactive, or its requeue is no longer owed.
    pub fn on_change(&self, job: JobId) {
        if self.by_target.borrow().contains_key(&job) {
            self.chores.borrow_mut().push_back(Chore::Look(job));
        }
    }

    /// Each job once.
    pub fn waiting(&self) -> Vec<JobId> {
        let mut jobs = Vec::from_iter(self.by_target.borrow().values().flatten().map(|it| it.job));
        jobs.sort_unstable();
        jobs.dedup();
        jobs.retain(|&job| self.cx.engine().facts(job).is_some());
        jobs
    }

    pub fn is_recovering(&self) -> bool {
        !self.has_recovered.get() && (self.is_working.get() || self.has_work())
    }

    pub fn has_work(&self) -> bool {
        !self.chores.borrow().is_empty() && !self.is_working.get()
    }

    pub fn start(self: &Rc<Self>) {
        if self.has_work() {
            self.is_working.set(true);
            self.cx.host.spawn(self.clone().work());
        }
    }

    async fn work(self: Rc<Self>) {
        let next = || self.chores.borrow_mut().pop_front();
        while let Some(chore) = next() {
            match chore {
                Chore::Recover(follower, target) => self.recover(follower, target).await,
                Chore::Look(target) => self.look_at(target).await,
            }
        }
        self.is_working.set(false);
        self.has_recovered.set(true);
    }

    fn follow(&self, follower: Follower, target: JobId) {
        self.by_target.borrow_mut().entry(target).or_default().push(follower);
        if self.cx.state_of(target).is_none_or(|state| state == JobState::Inactive) {
            self.on_change(target);
        }
    }

    async fn recover(&self, mut follower: Follower, first: JobId) {
        let Ok(log) = eventlog::read(&self.cx, follower.job).await else { return };
        let bare = follower.label.trim_end_matches(dependency::NOTE);
        let mut open = stored::dependencies(&log).into_iter();
        let Some(label) = open.find(|it| *it == follower.label || it == bare) else { return };
        follower.label = label;
        let latest = log.iter().rev().find_map(|entry| match entry.mark()? {
            Mark::Follows { label, job } if label == follower.label => Some(job),
            _ => None,
        });
        self.follow(follower, latest.unwrap_or(first));
    }

    async fn look_at(&self, target: JobId) {
        if !self.by_target.borrow().contains_key(&target) {
            return;
        }
        match self.finder.find(target).await {
            Ok(Some(found)) => match found.progress {
                Progress::Ended(ending) => {
                    self.for_each_of(target, |it| self.release(&it, Some(ending.end))).await;
                }
                _ if found.line.latest != target => self.pass_on(target, found.line.latest).await,
                Progress::Active | Progress::Owed => {}
            },
            Ok(None) => self.for_each_of(target, |it| self.release(&it, None)).await,
            Err(_) => {
                self.cx.host.sleep(RETRY_AFTER).await;
                self.on_change(target);
            }
        }
    }

    async fn pass_on(&self, from: JobId, to: JobId) {
        self.for_each_of(from, |follower| {
            eventlog::mark(
                &self.cx,
                follower.job,
                Mark::Follows { label: follower.label.clone(), job: to },
            );
            self.follow(follower, to);
        })
        .await;
    }

    /// Takes away a target's followers, and passes on those that still wait.
    async fn for_each_of(&self, target: JobId, act: impl Fn(Follower)) {
        let followers = self.by_target.borrow_mut().remove(&target).unwrap_or_default();
        for (follower, count) in followers.into_iter().zip(1..) {
            // A new job is in DEPEND once the KVS has it, and only then can it be failed.
            while self.cx.state_of(follower.job) == Some(JobState::New) {
                self.cx.host.sleep(0.01).await;
            }
            if self.cx.state_of(follower.job) == Some(JobState::Depend) {
                act(follower);
            }
            if count % SLICE == 0 {
                self.cx.host.sleep(0.005).await;
            }
        }
    }

    /// With no `end`, all that is known of the target is that it is over.
    fn release(&self, Follower { job, after, label }: &Follower, end: Option<End>) {
        let fail = |note: String| self.cx.host.raise(job.0, c"dependency", 0, &note);
        let name = label.trim_end_matches(dependency::NOTE);
        let result = match end {
            _ if end.map_or(*after == After::Any, |end| after.is_met_by(end)) => {
                self.cx.host.remove_dependency(job.0, label)
            }
            Some(_) => fail(format!("dependency {name} can never be satisfied")),
            None => fail(format!("dependency {name} cannot be judged: {LOST_TRACK}")),
        };
        self.cx.report_on("settle a dependency of", *job, result);
    }
}

fn dependencies_of(cx: &Context, job: JobId) -> Vec<Value> {
    let args = cx.host.look_up(job.0);
    args.and_then(|args| args.read(|job| decode::dependencies(job)).ok()).unwrap_or_default()
}
