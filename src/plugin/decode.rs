//! From the parts of a jobspec and R that Flux hands us to the engine's facts.

use crate::ffi::{Field, JobHeader};
use killbot_engine::model::ParseError;
use killbot_engine::model::attributes::{self, Wishes};
use killbot_engine::model::limits::{MAX_NAME, MAX_TEXT};
use killbot_engine::model::request::Request;
use killbot_engine::model::resources::Execution;
use killbot_engine::{Allocation, JobFacts, JobId};
use serde_json::Value;
use serde_json::value::RawValue;
use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

macro_rules! system {
    ($($key:literal),*) => { &[c"jobspec", c"attributes", c"system", $($key),*] };
}

pub const CLASS: Field = (c"class", system!(c"preemptible-after"));
pub const QUEUE: Field = (c"queue", system!(c"queue"));
pub const KILLBOT: Field = (c"killbot", system!(c"killbot"));
/// Beside a `preemptible-after` that came from the job's queue.
pub const QUEUE_DEFAULT: Field = (c"default", system!(c"killbot-queue-default"));

pub const JOBSPEC: &[Field] = &[
    CLASS,
    QUEUE,
    KILLBOT,
    (c"bank", system!(c"bank")),
    (c"duration", system!(c"duration")),
    (c"constraints", system!(c"constraints")),
    (c"signal", system!(c"shell", c"options", c"signal")),
    (c"resources", &[c"jobspec", c"resources"]),
];

pub const ALLOCATION: &[Field] = &[
    (c"R_lite", &[c"R", c"execution", c"R_lite"]),
    (c"expiration", &[c"R", c"execution", c"expiration"]),
];

/// The result of [`crate::ffi::Args::select`]. A value is parsed only when it is asked for.
pub struct Selection<'a>(BTreeMap<&'a str, &'a RawValue>);

impl<'a> Selection<'a> {
    pub fn new(text: &'a str) -> io::Result<Self> {
        Ok(Self(serde_json::from_str(text)?))
    }

    fn text(&self, name: &str) -> &'a str {
        self.0.get(name).map_or("", |raw| raw.get())
    }

    pub fn value(&self, name: &str) -> Result<Option<Value>, ParseError> {
        match self.text(name) {
            "" => Ok(None),
            text if text.len() > MAX_TEXT => {
                Err(ParseError(format!("{name}: over {MAX_TEXT} bytes")))
            }
            text => {
                serde_json::from_str(text).map_err(|e| ParseError(format!("{name}: {e}"))).map(Some)
            }
        }
    }

    /// Empty unless it is a string.
    pub fn name(&self, name: &str) -> Arc<str> {
        match self.value(name) {
            Ok(Some(Value::String(text))) => text[..text.floor_char_boundary(MAX_NAME)].into(),
            _ => Arc::default(),
        }
    }

    /// None if it is unset.
    pub fn class(&self, name: &str) -> Result<Option<f64>, ParseError> {
        // What cannot even be read is refused in the same words as any other bad value.
        let value = self.value(name).unwrap_or(Some(Value::Object(Default::default())));
        value.as_ref().map(attributes::preemptible_after).transpose()
    }

    /// As [`Selection::class`], but None if it is only a queue's default. This needs [`QUEUE_DEFAULT`].
    pub fn own_class(&self) -> Result<Option<f64>, ParseError> {
        let default = self.value("default").unwrap_or(None).unwrap_or_default();
        let given = attributes::preemptible_after(&default["preemptible-after"]).ok();
        Ok(self.class("class")?.filter(|&class| Some(class) != given))
    }

    pub fn wishes(&self) -> Result<Wishes, ParseError> {
        Wishes::parse(
            self.value("killbot")?.as_ref(),
            self.value("signal").unwrap_or(None).as_ref(),
        )
    }
}

/// The last request read. Jobs come in runs of one kind, which then share it.
#[derive(Default)]
pub struct RequestCache(Option<(String, String, Arc<Request>)>);

impl RequestCache {
    fn read(&mut self, job: &Selection) -> Result<Arc<Request>, ParseError> {
        let texts = (job.text("resources"), job.text("constraints"));
        if let Some((resources, constraints, request)) = &self.0
            && (resources.as_str(), constraints.as_str()) == texts
        {
            return Ok(request.clone());
        }
        let resources = job.value("resources")?.unwrap_or_default();
        let request = Arc::new(Request::parse(&resources, job.value("constraints")?.as_ref())?);
        self.0 = Some((texts.0.into(), texts.1.into(), request.clone()));
        Ok(request)
    }
}

/// The facts from a selection of [`JOBSPEC`], and what is wrong with the job's attributes.
///
/// Only a job older than the load can have bad ones. It is then not preemptible: even if only
/// a `killbot.*` attribute is bad, it was counting on a warning or requeue that it cannot have.
pub fn facts(
    header: &JobHeader,
    job: &Selection,
    cache: &mut RequestCache,
) -> (JobFacts, Option<ParseError>) {
    let attributes = job.class("class").and_then(|class| Ok((class, job.wishes()?)));
    let (class, wishes) = attributes.clone().unwrap_or_default();
    let facts = JobFacts {
        id: JobId(header.id),
        user: header.user,
        queue: job.name("queue"),
        bank: job.name("bank"),
        class: class.unwrap_or(f64::INFINITY),
        request: cache.read(job),
        time_limit: job.text("duration").parse().ok().filter(|&limit: &f64| limit > 0.0),
        wishes,
    };
    (facts, attributes.err())
}

/// Reads a selection of [`ALLOCATION`]. `shift` brings its times onto the engine's clock.
pub fn allocation(header: &JobHeader, selection: &str, shift: f64) -> io::Result<Allocation> {
    let execution: Execution = serde_json::from_str(selection)?;
    Ok(Allocation {
        shares: execution.shares().map_err(io::Error::other)?,
        expires: execution.expiration().map(|time| time + shift),
        priority: header.priority,
    })
}
