//! Why the plan is as it is, for each waiting job.

use std::collections::HashMap;

use killbot_engine::JobFacts;
use killbot_engine::model::duration;
use killbot_engine::model::request::Shape;
use killbot_engine::record::Victim;
use killbot_engine::settings::{Handler, Order};
use killbot_engine::view::Why;
use killbot_sim::text::amount;

use super::Plan;
use crate::output::Tone;
use crate::why::verdict::describe;
use crate::words::{count, resources};

impl Plan<'_> {
    pub(super) fn verdict(&self, why: &Why) -> String {
        describe(why, self.snapshot.cluster.time, &|job| self.name(job))
    }

    /// Jobs with victims come first, in the order in which they are served.
    pub(super) fn reasoning(&self) -> String {
        let facts: HashMap<_, _> =
            self.snapshot.jobs.iter().map(|job| (job.facts.id, &job.facts)).collect();
        let mut unserved = self.preview.verdicts.clone();
        let mut lines = vec![self.rule()];
        for (waiter, victims) in &self.preview.decisions {
            unserved.remove(&waiter.job);
            lines.push(format!(
                "{} asks for {}.",
                self.name(waiter.job),
                self.need(facts[&waiter.job])
            ));
            lines.extend(victims.iter().map(|victim| self.sacrifice(victim)));
        }
        for (job, why) in unserved {
            lines.push(format!("{} asks for {}.", self.name(job), self.need(facts[&job])));
            lines.push(format!("  It {}", self.verdict(&why)));
        }
        let body: String = lines.iter().map(|line| self.format.line(Tone::Plain, line)).collect();
        self.format.line(Tone::Heading, "Reasoning") + &body
    }

    fn need(&self, job: &JobFacts) -> String {
        let tier = self.preview.precedences[&job.id].tier.map(|tier| format!(", at tier {tier}"));
        request_of(job) + &tier.unwrap_or_default()
    }

    fn rule(&self) -> String {
        let settings = &self.snapshot.cluster.settings;
        let victims = match (settings.handler, settings.order) {
            (Handler::Overkill, _) => "every eligible job in its queue",
            (Handler::Onekill, _) => "the cheapest eligible job in its queue",
            (_, Order::LostWork) => "the set of jobs that makes room and loses the least work",
            (_, Order::Class) => {
                "the jobs of the lowest tier and class that make room, losing the least work"
            }
            (_, Order::Count) => "the fewest jobs that make room",
            (_, Order::Priority) => "the jobs of lowest priority that make room",
        };
        let wait = duration::format(settings.kill_after);
        format!("A job that has waited {wait} displaces {victims}.")
    }

    fn sacrifice(&self, victim: &Victim) -> String {
        format!(
            "  Ending {} frees {} on {}, and loses {} of work ({} core-hours).",
            self.flux.id(victim.party.job),
            resources(victim.cores.into(), victim.gpus.into()),
            count(victim.nodes as usize, "node"),
            duration::format(victim.lost_seconds),
            amount(victim.lost_core_hours()),
        )
    }
}

fn request_of(job: &JobFacts) -> String {
    let Ok(request) = &job.request else { return "what R cannot express".into() };
    let (number, each) = (request.shape.count() as usize, request.shape.each());
    let size = resources(each.cores.into(), each.gpus.into());
    let shape = match request.shape {
        Shape::Nodes { exclusive: true, .. } if each.gpus == 0 => count(number, "whole node"),
        Shape::Nodes { exclusive: true, .. } => {
            format!("{} with {size}", count(number, "whole node"))
        }
        Shape::Nodes { .. } => format!("{size} on each of {}", count(number, "node")),
        Shape::Slots { .. } => format!("{} of {size}", count(number, "slot")),
    };
    if job.queue.is_empty() { shape } else { format!("{shape} in queue {}", job.queue) }
}
