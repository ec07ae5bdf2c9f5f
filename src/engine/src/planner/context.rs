// SPDX-License-Identifier: LGPL-3.0-only

//! How the rules of a pass look at the instance: each look says what it costs.

use super::slices::{Reader, SLICE};
use super::{Availability, Choice, Instance, Preemptor, Returns, View};
use crate::model::job_id::JobId;
use crate::model::time::Instant;
use crate::policy::displacement::Reach;
use crate::reason::Reason;
use crate::settings::Scope;
use crate::state::{Job, Running};
use std::cell::{Cell, RefCell};
use std::rc::Rc;

const JOBS_IN_SLICE: usize = 2 * SLICE;

pub struct Context {
    reader: Rc<Reader<Instance>>,
    /// When the pass began. All its conclusions are for that time.
    pub now: Instant,
    available: RefCell<Availability>,
    wake_at: Cell<Instant>,
}

impl Context {
    pub fn new(
        reader: Rc<Reader<Instance>>,
        now: Instant,
        choices: impl IntoIterator<Item = (JobId, Rc<Choice>)>,
    ) -> Self {
        let available = reader.read(|instance| Availability::new(instance, now, choices)).into();
        Self { reader, now, available, wake_at: Cell::new(Instant::NEVER) }
    }

    /// For a few jobs or nodes.
    pub fn read<T>(&self, look: impl FnOnce(View) -> T) -> T {
        self.reader.read(|instance| {
            // Within another look it is fresh already.
            if let Ok(mut available) = self.available.try_borrow_mut() {
                available.refresh(instance, self.now);
            }
            look(View { instance, available: &self.available.borrow(), now: self.now })
        })
    }

    pub async fn over_nodes<T>(&self, look: impl FnOnce(View) -> T) -> T {
        self.reader.spend(self.reader.read(|it| it.cluster.nodes.len())).await;
        self.read(look)
    }

    /// For one sweep over the nodes and the running jobs.
    pub async fn over_jobs<T>(&self, look: impl FnOnce(View) -> T) -> T {
        let size = |it: &Instance| it.cluster.nodes.len() + it.cluster.jobs.all_running().len();
        self.reader.spend_in_new_slice(self.reader.read(size)).await;
        self.read(look)
    }

    /// Visits the running jobs on whose end no choice counts, over several slices. One may be
    /// missed if another stops meanwhile, and the pass is then known to be out of date.
    pub async fn sweep(&self, mut visit: impl FnMut(View, JobId, &Running)) {
        for at in (0..).step_by(JOBS_IN_SLICE) {
            let left =
                self.reader.read(|it| it.cluster.jobs.all_running().len().saturating_sub(at));
            if left == 0 {
                return;
            }
            self.reader.spend(left.min(JOBS_IN_SLICE)).await;
            self.read(|view| {
                let jobs = view.instance.cluster.jobs.running_from(at, JOBS_IN_SLICE);
                let staying = jobs.filter(|&(id, _)| !view.available.is_leaving(id));
                staying.for_each(|(id, job)| visit(view, id, job));
            });
        }
    }

    /// What would come back to a job, if each running job left at the time given for it.
    pub async fn returns(
        &self,
        job: &Preemptor,
        leaves_at: impl Fn(View, JobId, &Running) -> Instant,
    ) -> Returns {
        let mut returns = self.over_nodes(|view| Returns::new(view, job)).await;
        self.sweep(|view, id, it| returns.add(view, job, (id, it), leaves_at(view, id, it))).await;
        self.reader.spend(0).await;
        returns
    }

    pub async fn preemptor(&self, job: &Job) -> Result<Preemptor, Reason> {
        // Matching a long hostlist takes as long as a slice.
        let request = job.facts.request.as_ref();
        let terms =
            request.map_or(Some(0), |request| request.constraint.terms_within(SLICE as u64));
        self.reader.spend(terms.map_or(SLICE, |terms| terms as usize)).await;
        self.reader.read(|instance| Preemptor::new(instance, job))
    }

    pub async fn reach(&self, job: &Preemptor) -> Reach {
        match self.reader.read(|it| it.settings.scope) {
            Scope::Any => Reach::by_precedence(job.precedence),
            scope => {
                self.over_jobs(|it| {
                    Reach::new(&job.facts, job.precedence, scope, &it.instance.cluster.jobs)
                })
                .await
            }
        }
    }

    pub fn slices(&self) -> &Reader<Instance> {
        &self.reader
    }

    /// From here on the job's choice counts as carried out, or with None does not.
    pub fn assume(&self, id: JobId, choice: Option<Rc<Choice>>) {
        self.reader.read(|instance| {
            let mut available = self.available.borrow_mut();
            available.refresh(instance, self.now);
            match choice {
                Some(choice) => available.add(&instance.cluster, id, choice),
                None => available.remove(&instance.cluster, id),
            }
        });
    }

    /// What has been concluded may change at this time.
    pub fn wake_by(&self, time: Instant) {
        self.wake_at.set(self.wake_at.get().min(time));
    }

    pub fn wake_at(&self) -> Instant {
        self.wake_at.get()
    }
}
