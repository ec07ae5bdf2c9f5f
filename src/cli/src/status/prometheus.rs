//! The status in Prometheus's text exposition format.

use killbot_engine::view::{Counters, Holding, QueueStatus, ShareUse, Status};
use killbot_sim::text::printable;

/// A metric's name, its help, and how to read it from a `T`.
type Metric<T> = (&'static str, &'static str, fn(&T) -> f64);

const OF_PLUGIN: [Metric<Status>; 16] = [
    ("status_timestamp_seconds", "When these figures were taken.", |s| s.time.floor()),
    ("paused", "Whether preemption is paused.", |s| s.paused.into()),
    ("dry_run", "Whether decisions are only recorded.", |s| s.settings.dry_run.into()),
    ("trouble", "Whether a fault has stopped preemption.", |s| s.trouble.is_some().into()),
    ("plans", "Plans under way.", |s| s.plan_count as f64),
    ("held_jobs", "Jobs that are held, parked ones included.", |s| s.held as f64),
    ("parked_jobs", "Standby jobs that are held until there is room.", |s| s.parked as f64),
    ("withheld_cores", "Cores that are idle because of holds.", |s| s.withheld_cores as f64),
    ("steered_jobs", "Waiting jobs with a constraint of the plugin.", |s| s.steered as f64),
    ("gated_jobs", "Jobs kept from an allowance freed for another.", |s| s.gated as f64),
    ("owed_requeues", "Preempted jobs yet to be resubmitted.", |s| s.owed_requeue_count as f64),
    ("following_jobs", "Jobs that depend on one that may be requeued.", |s| s.followers as f64),
    ("orders", "Operators' orders yet to be carried out.", |s| s.orders as f64),
    ("protected_jobs", "Jobs that an operator has protected.", |s| s.protected as f64),
    ("exempt_jobs", "Running jobs that lack their queue's default or cap.", |s| {
        s.exempt_count as f64
    }),
    ("notices", "Notes in the status that want an operator's attention.", |s| {
        s.notices.len() as f64
    }),
];

const OF_QUEUE: [Metric<QueueStatus>; 4] = [
    ("waiting_jobs", "Waiting jobs that are neither standby nor held.", |q| q.waiting as f64),
    ("pressing_jobs", "Jobs that have waited for kill-after.", |q| q.pressing as f64),
    ("longest_wait_seconds", "The longest wait of a waiting job.", |q| q.longest_wait),
    ("standby_waiting_jobs", "Standby jobs that wait.", |q| q.standby_waiting as f64),
];

const OF_SHARE: [Metric<ShareUse>; 5] = [
    ("share_ratio", "A group's part of the instance.", |s| s.percent / 100.0),
    ("share_cores", "Its share, with a GPU as eight cores.", |s| s.share as f64),
    ("share_used_cores", "What its running jobs hold, counted so.", |s| s.used as f64),
    ("share_borrowed_cores", "The part of that which borrowed jobs hold.", |s| s.borrowed as f64),
    ("share_entitled_jobs", "Its waiting jobs that fit in its share.", |s| s.entitled_jobs as f64),
];

const OF_HOLDING: [Metric<Holding>; 3] = [
    ("preemptible_jobs", "Running jobs, by when they are preemptible.", |h| h.jobs as f64),
    ("preemptible_cores", "Cores that preemptible jobs hold.", |h| h.cores as f64),
    ("preemptible_gpus", "GPUs that preemptible jobs hold.", |h| h.gpus as f64),
];

const OF_CAP: [Metric<usize>; 1] =
    [("capped_jobs", "Jobs that a cap keeps waiting.", |&jobs| jobs as f64)];

const OF_COUNTERS: [Metric<Counters>; 1] =
    [("unjudged_kills", "Kills whose verdict is yet to come.", |c| c.unjudged_kills as f64)];

pub fn render(status: &Status) -> String {
    let mut queues = Vec::new();
    let mut holdings = Vec::new();
    let mut caps = Vec::new();
    for (name, queue) in &status.queues {
        let label = format!("queue=\"{}\"", escape(name));
        let times = [
            ("now", queue.preemptible_now),
            ("soon", queue.preemptible_soon),
            ("later", queue.preemptible_later),
        ];
        holdings.extend(times.map(|(when, held)| (format!("{{{label},when=\"{when}\"}}"), held)));
        caps.extend(
            queue
                .capped
                .by_setting()
                .map(|(cap, jobs)| (format!("{{{label},cap=\"{cap}\"}}"), jobs)),
        );
        queues.push((format!("{{{label}}}"), *queue));
    }
    let mut text = gauges(&OF_PLUGIN, &[(String::new(), status.clone())]);
    text += &gauges(&OF_QUEUE, &queues);
    let labelled = |share: &ShareUse| {
        let (kind, name) = share.group.kind_and_name();
        (format!("{{kind=\"{kind}\",name=\"{}\"}}", escape(name)), share.clone())
    };
    text += &gauges(&OF_SHARE, &Vec::from_iter(status.shares.iter().map(labelled)));
    text += &gauges(&OF_HOLDING, &holdings);
    text += &gauges(&OF_CAP, &caps);
    let Some(counters) = status.counters else { return text };
    text += &gauges(&OF_COUNTERS, &[(String::new(), counters)]);
    for (name, help, value) in [
        ("decisions", "Sets of victims chosen.", counters.decisions as f64),
        ("warnings", "Jobs warned.", counters.warnings as f64),
        ("reprieves", "Warned jobs that ran on.", counters.reprieves as f64),
        ("kills", "Jobs preempted.", counters.kills as f64),
        ("evictions", "Jobs preempted on an operator's order.", counters.evictions as f64),
        ("failed_kills", "Jobs that could not be ended.", counters.failed_kills as f64),
        (
            "diverted_kills",
            "Kills whose preemptor did not start at once.",
            counters.diverted_kills as f64,
        ),
        (
            "futile_kills",
            "Diverted kills whose nodes no normal job took.",
            counters.futile_kills as f64,
        ),
        (
            "needless_kills",
            "Kills whose preemptor started elsewhere, and whose nodes no normal job took.",
            counters.needless_kills as f64,
        ),
        (
            "finished_in_grace",
            "Warned jobs that ran to their end.",
            counters.finished_in_grace as f64,
        ),
        ("futile_plans", "Plans that ended jobs in vain.", counters.futile_plans as f64),
        ("timeouts", "Plans that timed out.", counters.timeouts as f64),
        ("lost_core_seconds", "Work lost to preemption.", counters.lost_core_hours * 3600.0),
    ] {
        let name = format!("{name}_total");
        text += &(heading(&name, help, "counter") + &format!("flux_killbot_{name} {value}\n"));
    }
    text
}

/// Each metric for each of `subjects`, which come with their labels.
fn gauges<T>(metrics: &[Metric<T>], subjects: &[(String, T)]) -> String {
    let mut text = String::new();
    for (name, help, read) in metrics.iter().filter(|_| !subjects.is_empty()) {
        text += &heading(name, help, "gauge");
        for (labels, subject) in subjects {
            text += &format!("flux_killbot_{name}{labels} {}\n", read(subject));
        }
    }
    text
}

fn heading(name: &str, help: &str, kind: &str) -> String {
    format!("# HELP flux_killbot_{name} {help}\n# TYPE flux_killbot_{name} {kind}\n")
}

fn escape(label: &str) -> String {
    printable(label).replace('\\', "\\\\").replace('"', "\\\"")
}

#[test]
fn a_label_cannot_end_its_quotes_or_its_line() {
    assert_eq!(escape("a\"} 1\nb\\"), r#"a\"} 1\\nb\\"#);
}
