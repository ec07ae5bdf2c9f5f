//! Puts a decision on record before its victims hear of it. They may be tens of thousands, so
//! they are described a slice at a time.

use super::Engine;
use crate::action::Action;
use crate::model::job_id::JobId;
use crate::model::resources;
use crate::record::{DecisionId, Event, Record, Victim};

const VICTIMS_IN_SLICE: usize = 4096;

pub(super) struct Announcement {
    record: Box<Record>,
    undescribed: std::vec::IntoIter<JobId>,
}

impl Engine {
    pub(super) fn announce(&mut self, waiter: JobId) {
        let plan = &mut self.plans[&waiter];
        plan.announced = true;
        let event = Event::Decision {
            id: DecisionId { waiter, decided: plan.decided },
            handler: self.settings.handler,
            dry_run: self.settings.dry_run,
            waiter: (&self.jobs[&waiter].facts).into(),
            victims: Vec::with_capacity(plan.victims.len()),
        };
        self.counters.decisions += 1;
        self.announcements.push_back(Announcement {
            record: Box::new(Record::new(self.now, event)),
            undescribed: plan.victims.clone().into_iter(),
        });
    }

    pub(super) fn next_announcement(&mut self) -> Option<Action> {
        let mut next = self.announcements.pop_front()?;
        if let Event::Decision { victims, .. } = &mut next.record.event {
            let slice = next.undescribed.by_ref().take(VICTIMS_IN_SLICE);
            victims.extend(slice.filter_map(|id| self.as_victim(id)));
        }
        if next.undescribed.len() == 0 {
            return Some(Action::Record(next.record));
        }
        self.announcements.push_front(next);
        Some(Action::Yield)
    }

    pub(super) fn as_victim(&self, id: JobId) -> Option<Victim> {
        let tenant = self.tenants.get(&id)?;
        let held = resources::total(&tenant.shares);
        Some(Victim {
            party: (&self.jobs[&id].facts).into(),
            nodes: tenant.shares.len() as u32,
            cores: held.cores,
            gpus: held.gpus,
            lost_seconds: (self.now - tenant.saved).max(0.0),
        })
    }
}
