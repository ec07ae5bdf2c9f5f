// SPDX-License-Identifier: LGPL-3.0-only

//! Replays what t/scripts/record.py recorded in real instances, through the plugin's decoding.

use super::answers::{self, ResourceStatus};
use super::decode::{self, Tree};
use killbot_engine::model::request::Shape;
use killbot_engine::model::resources::{self, Amount};
use killbot_engine::stored::{self, Entry, Mark};
use killbot_engine::{
    Action, Allocation, Engine, Inventory, JobFacts, JobId, Policy, Settings, State, Survey,
};
use serde::Deserialize;
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::CStr;

const RECORDINGS: [(&str, Policy); 4] = [
    (include_str!("recorded/simple.json"), Policy::FirstCome),
    (include_str!("recorded/backfill.json"), Policy::Backfill),
    (include_str!("recorded/fluxion.json"), Policy::FirstCome),
    (include_str!("recorded/fluxion-easy.json"), Policy::Backfill),
];

#[derive(Deserialize)]
struct Recording {
    answers: BTreeMap<String, Value>,
    scenes: BTreeMap<String, Vec<Job>>,
}

#[derive(Deserialize)]
struct Job {
    id: JobId,
    eventlog: Vec<Entry>,
    /// `jobspec` and `R`, under the keys that a callback's arguments have for them.
    #[serde(flatten)]
    arguments: Value,
}

fn recordings() -> impl Iterator<Item = Recording> {
    RECORDINGS.iter().map(|recording| serde_json::from_str(recording.0).unwrap())
}

impl Recording {
    fn survey(&self) -> (Inventory, Survey) {
        let text = self.answers["resource.status"].to_string();
        let status: ResourceStatus = serde_json::from_str(&text).unwrap();
        let scheduler = match answers::scheduler_module(&self.answers["module.list"]).unwrap() {
            "sched-fluxion-qmanager" => answers::fluxion(
                &self.answers["sched-fluxion-qmanager.params"],
                &self.answers["sched-fluxion-resource.params"],
            ),
            module => answers::scheduler_named(module),
        };
        let survey =
            Survey { scheduler, unusable: status.unusable().unwrap(), ..Survey::default() };
        (Inventory::from_r(&status.execution().unwrap()).unwrap(), survey)
    }
}

impl<'a> Tree<'a> for &'a Value {
    fn member(self, key: &CStr) -> Option<Self> {
        self.get(key.to_str().unwrap())
    }

    fn is_within(self, _: usize) -> bool {
        true
    }

    fn equals(self, other: &Value) -> bool {
        self == other
    }
}

impl Job {
    fn facts(&self) -> JobFacts {
        let job = json!({"id": self.id, "userid": 0, "jobspec": self.arguments["jobspec"]});
        let (facts, fault) = decode::facts(&job, &mut Default::default()).unwrap();
        assert_eq!(fault, None);
        facts
    }

    fn allocation(&self) -> Allocation {
        let (shares, expires) = decode::allocated(&self.arguments).unwrap();
        Allocation { shares, expires, priority: 16 }
    }

    fn was_preempted(&self) -> bool {
        self.eventlog.iter().any(|entry| matches!(entry.mark(), Some(Mark::Preempted { .. })))
    }
}

/// Feeds the engine each event before the first exception, and returns the jobs that it ends.
fn replay(recording: &Recording, jobs: &[Job]) -> BTreeSet<JobId> {
    let (inventory, survey) = recording.survey();
    let settings = Settings { kill_after: 0.0, signal_grace: 0.0, ..Settings::default() };
    let mut engine = Engine::new(settings);
    engine.set_inventory(inventory);
    let logs = jobs.iter().flat_map(|job| job.eventlog.iter().map(move |entry| (job, entry)));
    let mut events: Vec<_> = logs.collect();
    events.sort_by(|a, b| a.1.timestamp.total_cmp(&b.1.timestamp));
    let first_exception = events.iter().position(|event| event.1.name == "exception").unwrap();
    for (job, entry) in &events[..first_exception] {
        let state = match entry.name.as_str() {
            "validate" => State::Depend,
            "depend" => State::Priority,
            "priority" => State::Sched { priority: 16, expedited: false },
            "alloc" => State::Run(job.allocation()),
            _ => continue,
        };
        engine.handle_job(entry.timestamp, job.facts());
        engine.handle_state(entry.timestamp, job.id, state);
    }
    let (now, mut ended) = (events[first_exception].1.timestamp, BTreeSet::new());
    while let Some(action) = engine.poll_action(now) {
        match action {
            Action::Survey(query) => {
                engine.handle_survey(now, query.ticket, Ok((survey.clone(), Default::default())));
            }
            Action::End { job, .. } => ended.extend([job]),
            _ => {}
        }
    }
    ended
}

#[test]
fn a_replay_ends_the_jobs_that_were_ended_in_flux() {
    for recording in recordings() {
        for (scene, jobs) in &recording.scenes {
            let victims = jobs.iter().filter(|job| job.was_preempted()).map(|job| job.id);
            let victims: BTreeSet<JobId> = victims.collect();
            assert_eq!(victims.len(), 1, "{scene}");
            assert_eq!(replay(&recording, jobs), victims, "{scene}");
        }
    }
}

#[test]
fn the_instance_is_read_from_its_answers() {
    for (recording, (_, policy)) in recordings().zip(RECORDINGS) {
        let (inventory, survey) = recording.survey();
        assert_eq!(inventory.nodes, Inventory::uniform(4, Amount::new(4, 2)).nodes);
        assert_eq!(inventory.hosts, ["fake0", "fake1", "fake2", "fake3"]);
        assert_eq!(inventory.properties["big"].to_string(), "3");
        assert_eq!((survey.scheduler.policy_of(""), survey.scheduler.whole_nodes), (policy, false));
        let stats = recording.answers["job-manager.stats-get"].to_string();
        assert!(answers::housekeeping(&stats).unwrap().is_empty());
    }
}

#[test]
fn a_request_is_read_from_the_jobspec_and_what_is_held_from_r() {
    let nodes =
        |count, cores, exclusive| Shape::Nodes { count, each: Amount::new(cores, 0), exclusive };
    let cases = [
        ("whole nodes", 0, nodes(2, 1, true), Amount::new(8, 4)),
        ("uneven tasks", 0, nodes(2, 1, false), Amount::new(2, 0)),
        ("uneven tasks", 1, nodes(2, 3, false), Amount::new(6, 0)),
        ("GPUs", 1, Shape::Slots { count: 1, each: Amount::new(1, 1) }, Amount::new(1, 1)),
    ];
    for recording in recordings() {
        for (scene, at, shape, held) in cases {
            let job = &recording.scenes[scene][at];
            assert_eq!(job.facts().request.unwrap().shape, shape, "{scene}");
            assert_eq!(resources::total(&job.allocation().shares), held, "{scene}");
        }
    }
}

#[test]
fn attributes_and_times_are_read_as_flux_wrote_them() {
    for recording in recordings() {
        assert_eq!(recording.scenes["whole nodes"][2].facts().class, 3600.0);
        let job = &recording.scenes["GPUs"][2];
        let JobFacts { class, bank, time_limit, wishes, .. } = job.facts();
        assert_eq!((class, &*bank, time_limit), (0.0, "lab:x@c", Some(7200.0)));
        assert_eq!((wishes.signal, wishes.grace), (Some(10), Some(60.0)));
        let started = stored::history(&job.eventlog, 0.0).running_since.unwrap();
        assert!((job.allocation().expires.unwrap() - started - 7200.0).abs() < 2.0);
    }
}
