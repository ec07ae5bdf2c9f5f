// SPDX-License-Identifier: LGPL-3.0-only

//! Settings that the plugin accepts, and that will not do what was meant.

use killbot_engine::Settings;
use killbot_engine::model::{duration, quoted};
use killbot_engine::settings::{Handler, QueuePolicy};

use super::config::Config;
use super::findings::{Findings, Level};

/// Seconds. Few programs can save anything in less.
pub const SHORTEST_USEFUL_GRACE: f64 = 10.0;
/// Seconds. It is Flux's default.
const KILL_TIMEOUT: f64 = 5.0;

pub struct Site<'a> {
    pub config: &'a Config,
    pub settings: &'a Settings,
    pub has_guests: bool,
    /// False for a file that leaves the queues to another.
    pub defines_all_queues: bool,
}

/// The grace of a job in this queue that is to be signalled, and the key that sets it.
pub fn signal_grace(settings: &Settings, queue: &str) -> (f64, String) {
    match settings.queue(queue).grace {
        Some(grace) => (grace, format!("queues.{queue}.grace")),
        None => (settings.signal_grace, "signal-grace".into()),
    }
}

pub fn check_scheduler(name: &str, findings: &mut Findings) {
    if name == "sched-backfill" {
        findings.add(
            Level::Problem,
            "scheduler",
            "the scheduler is sched-backfill, which in flux-core 0.88 can allocate a job twice \
             under busy traffic, and so end the instance",
            "use Fluxion or sched-simple",
        );
    }
}

impl Site<'_> {
    pub fn check(&self, findings: &mut Findings) {
        for name in self.settings.queues.keys() {
            let queue = &self.settings.queue(name);
            if self.defines_all_queues && !self.config.queues().contains(&name.as_str()) {
                findings.add(
                    Level::Problem,
                    "no-such-queue",
                    format!("the settings name queue {}, which does not exist", quoted(name)),
                    format!("correct the name, or define [queues.{name}]"),
                );
            }
            self.check_preemptible(name, queue, findings);
            self.check_victims(name, queue, findings);
        }
        if self.settings.handler != Handler::Minkill {
            findings.add(
                Level::Problem,
                "handler",
                "the handler is not minkill, so jobs are ended whether or not that lets another start",
                "remove the setting handler",
            );
        }
        let kill_timeout = duration::from_json(self.config.get("exec.kill-timeout"));
        let kill_timeout = kill_timeout.unwrap_or(KILL_TIMEOUT);
        if self.settings.plan_timeout <= kill_timeout {
            let [plan, kill] = [self.settings.plan_timeout, kill_timeout].map(duration::format);
            findings.add(
                Level::Problem,
                "plan-timeout",
                format!(
                    "plan-timeout is {plan}, and a job may take {kill} (exec.kill-timeout) to end, \
                     so more jobs may be ended for room that is on its way"
                ),
                "set plan-timeout above that, plus your longest epilog and housekeeping",
            );
        }
    }

    /// Whether the queue's jobs can be preempted as it seems to say.
    fn check_preemptible(&self, name: &str, queue: &QueuePolicy, findings: &mut Findings) {
        let (subject, key) = (format!("queue {}", quoted(name)), format!("queues.{name}"));
        let is_standby = queue.tier.is_some_and(|tier| tier < 0);
        match (queue.preemptible_after, queue.max_preemptible_after) {
            (None, None) if is_standby => findings.add(
                Level::Problem,
                "not-preemptible",
                format!("{subject} has a negative tier, but its jobs are preemptible only if their users ask"),
                format!("set {key}.max-preemptible-after"),
            ),
            (Some(_), None) if self.has_guests => findings.add(
                Level::Note,
                "no-cap",
                format!("a user can keep a job in {subject} from being preempted, with --preemptible=inf"),
                format!("set {key}.max-preemptible-after"),
            ),
            (Some(default), Some(cap)) if default > cap => findings.add(
                Level::Problem,
                "default-over-cap",
                format!(
                    "jobs in {subject} are preemptible after {}, its max-preemptible-after, and not \
                     after its preemptible-after of {}",
                    duration::format(cap),
                    duration::format(default)
                ),
                format!("lower {key}.preemptible-after, or raise the other"),
            ),
            _ => {}
        }
        if let Ok(Some(after)) = self.settings.class_in_queue(name, None)
            && let Some(limit) = self.config.policy_duration(name, "limits.duration")
            && after >= limit
        {
            let [after, limit] = [after, limit].map(duration::format);
            findings.add(
                Level::Problem,
                "not-preemptible",
                format!(
                    "jobs in {subject} are preemptible after {after}, and may run for only {limit}"
                ),
                format!("lower {key}.preemptible-after"),
            );
        }
    }

    /// Whether its preempted jobs get the signal and the requeue that it gives them.
    fn check_victims(&self, name: &str, queue: &QueuePolicy, findings: &mut Findings) {
        let (grace, key) = signal_grace(self.settings, name);
        if queue.signal.is_some() && grace < SHORTEST_USEFUL_GRACE {
            findings.add(
                Level::Problem,
                "short-grace",
                format!(
                    "queue {} has a signal, but a grace of {} leaves its jobs no time to act on it",
                    quoted(name),
                    duration::format(grace)
                ),
                format!("set {key} to the time that a job needs to save its work"),
            );
        }
        if queue.requeue > Some(0) && self.has_guests && !self.settings.requeue_guests {
            findings.add(
                Level::Problem,
                "guests-not-requeued",
                format!(
                    "queue {} has a requeue, but only the instance owner's jobs come back",
                    quoted(name)
                ),
                "set requeue-guests = true",
            );
        }
    }
}
