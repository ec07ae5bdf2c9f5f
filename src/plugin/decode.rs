// SPDX-License-Identifier: LGPL-3.0-only

//! From a callback's arguments to the engine's facts. The rest of a jobspec is never looked at.

use super::detour;
use crate::ffi::Json;
use killbot_engine::model::ParseError;
use killbot_engine::model::attributes::{self, Wishes};
use killbot_engine::model::bounds::{MAX_JSON_DEPTH, MAX_NAME, MAX_TEXT};
use killbot_engine::model::request::Request;
use killbot_engine::model::resources::{Execution, NodeAmount};
use killbot_engine::stored::Entry;
use killbot_engine::{JobFacts, JobId};
use serde::de::value::MapDeserializer;
use serde::de::{Deserialize, Deserializer, IntoDeserializer};
use serde_json::{Error, Value};
use std::collections::BTreeMap;
use std::ffi::CStr;
use std::io;
use std::sync::Arc;

/// Enough for some 25,000 dependencies of one job.
const MAX_DEPENDENCIES_TEXT: usize = 1 << 20;
/// A job's own constraints, and a term of ours that names every other rank of 100,000.
const MAX_STEERED_TEXT: usize = 3 * MAX_TEXT;

/// JSON that is read in place: Flux's, or in the tests a recording of it.
pub trait Tree<'a>: Copy + Deserializer<'a, Error = Error> + IntoDeserializer<'a, Error> {
    fn member(self, key: &CStr) -> Option<Self>;
    /// Whether it is within the limits on what a user may have us read.
    fn is_small(self) -> bool {
        self.is_within(MAX_TEXT)
    }

    fn is_within(self, bytes: usize) -> bool;
    /// Whether reading it would give `other`.
    fn equals(self, other: &Value) -> bool;

    fn at(self, path: &[&CStr]) -> Option<Self> {
        path.iter().try_fold(self, |parent, key| parent.member(key))
    }
}

impl<'a> Tree<'a> for Json<'a> {
    fn member(self, key: &CStr) -> Option<Self> {
        self.get(key)
    }

    fn is_within(self, bytes: usize) -> bool {
        Json::is_within(self, bytes, MAX_JSON_DEPTH)
    }

    fn equals(self, other: &Value) -> bool {
        Json::equals(self, other)
    }
}

/// What matters to us in the rest of the instance's configuration.
#[derive(Debug)]
pub struct InstanceConfig {
    pub private_mode: bool,
    /// Whether `[job-manager] plugins` loads us.
    pub loads_killbot: bool,
    /// The anonymous queue's name is empty.
    pub queues: Vec<Arc<str>>,
    /// Of the virtual ones.
    pub parents: BTreeMap<String, String>,
}

/// A job's class and queue.
pub struct Standing {
    pub queue: Arc<str>,
    /// None if it is unset.
    pub class: Result<Option<f64>, ParseError>,
    /// The class that a queue's default once gave it.
    pub given: Option<f64>,
}

impl Standing {
    /// None also if it is only a queue's default.
    pub fn own_class(&self) -> Result<Option<f64>, ParseError> {
        Ok(self.class.clone()?.filter(|&class| Some(class) != self.given))
    }
}

/// What the last job had. Jobs come in runs of one kind, which are then parsed once and share it.
#[derive(Default)]
pub struct Latest {
    queue: Arc<str>,
    bank: Arc<str>,
    request: Option<ParsedRequest>,
}

struct ParsedRequest {
    resources: Option<Value>,
    constraints: Option<Value>,
    request: Result<Arc<Request>, ParseError>,
}

impl Latest {
    fn request<'a, T: Tree<'a>>(
        &mut self,
        resources: Option<T>,
        constraints: Option<T>,
    ) -> Result<Arc<Request>, ParseError> {
        let is_same = |json: Option<T>, last: &Option<Value>| match (json, last) {
            (Some(json), Some(last)) => json.equals(last),
            _ => json.is_none() && last.is_none(),
        };
        if let Some(last) = &self.request
            && is_same(resources, &last.resources)
            && is_same(constraints, &last.constraints)
        {
            return last.request.clone();
        }
        let resources = value("resources", resources)?;
        let constraints = value("constraints", constraints)?;
        let request =
            Request::parse(resources.as_ref().unwrap_or(&Value::Null), constraints.as_ref())
                .map(Arc::new);
        self.request.insert(ParsedRequest { resources, constraints, request }).request.clone()
    }
}

fn share(name: &str, latest: &mut Arc<str>) -> Arc<str> {
    if name != &**latest {
        *latest = name.into();
    }
    latest.clone()
}

/// Our table of the configuration, which is null if there is none, and the rest.
pub fn config<'a>(args: impl Tree<'a>) -> Result<(Value, InstanceConfig), Error> {
    let read = |path: &[&CStr]| args.at(path).map_or(Ok(Value::Null), Value::deserialize);
    let queues = read(&[c"conf", c"queues"])?;
    let parent =
        |(name, queue): (&String, &Value)| Some((name.clone(), queue["parent"].as_str()?.into()));
    let parents = queues.as_object().into_iter().flatten().filter_map(parent).collect();
    let queues = match queues {
        Value::Object(named) if !named.is_empty() => named.keys().map(|q| (**q).into()).collect(),
        _ => vec![Arc::default()],
    };
    let plugins = read(&[c"conf", c"job-manager", c"plugins"])?;
    let mut loaded = plugins.as_array().into_iter().flatten().filter_map(|it| it["load"].as_str());
    let loads_killbot = loaded.any(|path| path.contains("killbot") || path.contains('*'));
    let private_mode = read(&[c"conf", c"access", c"private-mode"])? == true;
    Ok((
        read(&[c"conf", c"job-manager", c"killbot"])?,
        InstanceConfig { private_mode, loads_killbot, queues, parents },
    ))
}

/// The facts, and what is wrong with the job's attributes.
///
/// Only a job older than the load can have bad ones. It is then not preemptible: even if only
/// a `killbot.*` attribute is bad, it was counting on a warning or requeue that it cannot have.
/// A class that its queue has given it holds all the same.
pub fn facts<'a>(
    job: impl Tree<'a>,
    latest: &mut Latest,
) -> io::Result<(JobFacts, Option<ParseError>)> {
    let number = |key| i64::deserialize(job.member(key)?).ok();
    let (id, user) = number(c"id")
        .zip(number(c"userid"))
        .ok_or_else(|| io::Error::other("the arguments name no job"))?;
    let system = system(job);
    let attributes = class(system(c"preemptible-after")).and_then(|c| Ok((c, wishes(job)?)));
    let (class, wishes) =
        attributes.clone().unwrap_or_else(|_| (standing(job).given, Wishes::default()));
    let time_limit = uncut_limit(job).or_else(|| f64::deserialize(system(c"duration")?).ok());
    let resources = job.at(&[c"jobspec", c"resources"]);
    let request = match steered(job) {
        Some(own) => value("resources", resources)
            .and_then(|it| Request::parse(&it.unwrap_or_default(), Some(&own)))
            .map(Arc::new),
        None => latest.request(resources, system(c"constraints")),
    };
    let facts = JobFacts {
        id: JobId(id as u64),
        user: user as u32,
        queue: share(name(system(c"queue")), &mut latest.queue),
        bank: share(name(system(c"bank")), &mut latest.bank),
        class: class.unwrap_or(f64::INFINITY),
        request,
        time_limit: time_limit.filter(|&limit| limit > 0.0),
        wishes,
    };
    Ok((facts, attributes.err()))
}

/// A job's constraints as they stand. None if they are past the limits.
pub fn constraints<'a>(job: impl Tree<'a>) -> Option<Value> {
    match system(job)(c"constraints") {
        Some(json) if json.is_within(MAX_STEERED_TEXT) => Value::deserialize(json).ok(),
        Some(_) => None,
        None => Some(Value::Null),
    }
}

/// If a job is steered, its constraints without our term.
pub fn steered<'a>(job: impl Tree<'a>) -> Option<Value> {
    let marker = Value::deserialize(
        system(job)(c"killbot-steering").filter(|it| it.is_within(MAX_STEERED_TEXT))?,
    )
    .ok()?;
    detour::remove(&constraints(job)?, &marker)
}

/// If a job's time limit was cut, its own, which is 0 if it has none.
pub fn uncut_limit<'a>(job: impl Tree<'a>) -> Option<f64> {
    let marker = value("", system(job)(c"killbot-steering")).ok()??;
    detour::uncut(&attribute(job, c"duration"), &marker)
}

pub fn standing<'a>(job: impl Tree<'a>) -> Standing {
    let system = system(job);
    let given = system(c"killbot-queue-default").and_then(|it| it.member(c"preemptible-after"));
    // RFC 14 has no number for "never", so such a job declines its queue's default with this.
    let preemptible = system(c"killbot").and_then(|it| it.member(c"preemptible"));
    let never = preemptible.filter(|&it| bool::deserialize(it).is_ok_and(|is| !is));
    Standing {
        queue: match name(system(c"queue")) {
            "" => Arc::default(),
            name => name.into(),
        },
        class: class(system(c"preemptible-after")).map(|it| it.or(never.map(|_| f64::INFINITY))),
        given: class(given).unwrap_or(None),
    }
}

pub fn wishes<'a>(job: impl Tree<'a>) -> Result<Wishes, ParseError> {
    let system = system(job);
    let signal = system(c"shell").and_then(|shell| shell.at(&[c"options", c"signal"]));
    let signal = value("signal", signal).unwrap_or(None);
    Wishes::parse(value("killbot", system(c"killbot"))?.as_ref(), signal.as_ref())
}

/// Empty also if they are past the limits.
pub fn dependencies<'a>(job: impl Tree<'a>) -> Vec<Value> {
    let list = system(job)(c"dependencies").filter(|list| list.is_within(MAX_DEPENDENCIES_TEXT));
    list.and_then(|list| Vec::deserialize(list).ok()).unwrap_or_default()
}

/// None if it has none of its own.
pub fn job_name<'a>(job: impl Tree<'a>) -> Option<String> {
    Some(name(system(job)(c"job")?.member(c"name")).to_owned()).filter(|name| !name.is_empty())
}

/// Whether its tasks are the brokers of a Flux instance, as those of `flux batch` and `flux alloc` are.
pub fn starts_brokers<'a>(job: impl Tree<'a>) -> bool {
    let tasks = value("", job.at(&[c"jobspec", c"tasks"])).ok().flatten().unwrap_or_default();
    let word = |index: usize| tasks[0]["command"][index].as_str().unwrap_or_default();
    let is_flux = word(0).rsplit('/').next() == Some("flux");
    (is_flux && matches!(word(1), "broker" | "start")) || system(job)(c"batch").is_some()
}

/// What took a job into CLEANUP.
pub fn end_event<'a>(job: impl Tree<'a>) -> Option<Entry> {
    let end = job.member(c"end_event")?;
    let status = end.at(&[c"context", c"status"]).and_then(|it| i64::deserialize(it).ok());
    let context = match status {
        Some(status) => serde_json::json!({"status": status}),
        None => serde_json::json!({"severity": 0, "type": text(end.at(&[c"context", c"type"]))}),
    };
    let timestamp = f64::deserialize(end.member(c"timestamp")?).ok()?;
    Some(Entry { timestamp, name: text(end.member(c"name")).into(), context })
}

/// One key of `attributes.system`, or null.
pub fn attribute<'a>(job: impl Tree<'a>, key: &CStr) -> Value {
    value("", system(job)(key)).ok().flatten().unwrap_or_default()
}

/// When a job's request was signed: at its submission, or at that of the first in its line.
pub fn signed_at<'a>(job: impl Tree<'a>) -> Option<f64> {
    let first = system(job)(c"killbot-restart").and_then(|restart| restart.member(c"submitted"));
    f64::deserialize(first.or(job.member(c"t_submit"))?).ok()
}

/// What a job's R gives it, and when its time limit ends.
pub fn allocated<'a>(job: impl Tree<'a>) -> io::Result<(Vec<NodeAmount>, Option<f64>)> {
    let execution = job.at(&[c"R", c"execution"]);
    // Host names and properties can be long, and are the instance's own in any case.
    let wanted = [("R_lite", c"R_lite"), ("expiration", c"expiration")].into_iter();
    let fields = wanted.filter_map(|(name, key)| Some((name, execution?.member(key)?)));
    let execution = Execution::deserialize(MapDeserializer::<_, Error>::new(fields))?;
    Ok((execution.shares().map_err(io::Error::other)?, execution.expiration()))
}

/// Reads a `preemptible-after`.
pub fn class<'a>(json: Option<impl Tree<'a>>) -> Result<Option<f64>, ParseError> {
    // What cannot even be read is refused in the same words as any other bad value.
    let value = value("", json).unwrap_or_else(|_| Some(Value::Object(Default::default())));
    value.as_ref().map(attributes::preemptible_after).transpose()
}

/// Empty unless it is a string.
pub fn text<'a>(json: Option<impl Tree<'a>>) -> &'a str {
    let small = json.filter(|json| json.is_small());
    small.and_then(|json| <&str>::deserialize(json).ok()).unwrap_or_default()
}

fn name<'a>(json: Option<impl Tree<'a>>) -> &'a str {
    crate::ffi::within(text(json), MAX_NAME)
}

/// Looks keys up in `attributes.system`.
fn system<'a, T: Tree<'a>>(job: T) -> impl Fn(&CStr) -> Option<T> {
    let system = job.at(&[c"jobspec", c"attributes", c"system"]);
    move |key| system?.member(key)
}

fn value<'a>(name: &str, json: Option<impl Tree<'a>>) -> Result<Option<Value>, ParseError> {
    let Some(json) = json else { return Ok(None) };
    if !json.is_small() {
        let limits = format!("over {MAX_TEXT} bytes, or nested deeper than {MAX_JSON_DEPTH}");
        return Err(ParseError(format!("{name}: {limits}")));
    }
    Value::deserialize(json).map(Some).map_err(|error| ParseError(format!("{name}: {error}")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn job(cores: u32, system: Value) -> Value {
        let slot = json!({"type": "slot", "count": 1, "label": "task",
                          "with": [{"type": "core", "count": cores}]});
        let jobspec = json!({"resources": [slot], "attributes": {"system": system}});
        json!({"id": 1, "userid": 0, "jobspec": jobspec})
    }

    #[test]
    fn like_jobs_share_one_request() {
        let (job, mut latest) = (job(2, json!({})), Latest::default());
        let [a, b] = [(); 2].map(|()| facts(&job, &mut latest).unwrap().0.request.unwrap());
        assert!(Arc::ptr_eq(&a, &b));
    }

    #[test]
    fn a_job_is_read_the_same_whatever_came_before() {
        let jobs = [
            job(2, json!({})),
            job(3, json!({"queue": "batch"})),
            job(0, json!({"bank": "lab"})),
            job(2, json!({"constraints": {"properties": ["big"]}})),
        ];
        for (before, job) in jobs.iter().flat_map(|a| jobs.iter().map(move |b| (a, b))) {
            let mut latest = Latest::default();
            facts(before, &mut latest).unwrap();
            let alone = facts(job, &mut Latest::default()).unwrap();
            assert_eq!(facts(job, &mut latest).unwrap(), alone);
        }
    }
}
