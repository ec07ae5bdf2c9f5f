// SPDX-License-Identifier: LGPL-3.0-only

//! JSON: `{"jobs": [...]}`, a bare list, or one job after another. A job is read, and let go, at a time.

mod flux;
mod slurm;

use std::cell::Cell;
use std::fmt;
use std::io::BufReader;

use anyhow::{Result, anyhow};
use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::trace::input::Text;
use crate::trace::record::{Records, Source};

/// In bytes.
pub const SHORTEST_JOB: u64 = 40;
const FLUX: &str = "flux jobs --json";
const SLURM: &str = "sacct --json";

pub fn recognizes(text: &str) -> bool {
    let mut marks = text.chars().filter(|c| !c.is_whitespace());
    matches!((marks.next(), marks.next()), (Some('{'), _) | (Some('['), Some('{' | ']')))
}

pub fn read(text: &mut Text, records: &mut Records) -> Result<Source> {
    let stream = text.stream()?;
    let line = stream.line.clone();
    let mut jobs = Jobs { records, line: &line, format: FLUX, failure: None };
    let mut input = serde_json::Deserializer::from_reader(BufReader::new(stream));
    while input.end().is_err() {
        if let Err(error) = jobs.deserialize(&mut input) {
            return Err(jobs.failure.unwrap_or(
                misread(&error, jobs.format).context(format!("line {}", error.line())),
            ));
        }
    }
    Ok(Source::named(jobs.format))
}

/// serde_json's own position is left out.
fn misread(error: &serde_json::Error, format: &str) -> anyhow::Error {
    let message = error.to_string();
    let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
    if error.is_data() {
        anyhow!("not the output of `{format}`: {cause}")
    } else {
        anyhow!("not valid JSON: {cause}")
    }
}

struct Jobs<'a, 'r> {
    records: &'a mut Records<'r>,
    line: &'a Cell<u64>,
    format: &'static str,
    failure: Option<anyhow::Error>,
}

impl Jobs<'_, '_> {
    fn add<E: de::Error>(&mut self, line: u64, job: serde_json::Result<Value>) -> Result<(), E> {
        self.format = if job.as_ref().is_ok_and(|job| job.get("job_id").is_some()) {
            SLURM
        } else {
            self.format
        };
        let convert = if self.format == SLURM { slurm::convert } else { flux::convert };
        let record = job
            .and_then(|job| convert(job, self.records))
            .map_err(|error| misread(&error, self.format));
        self.failure = self.records.add(line, record).err();
        self.failure.as_ref().map_or(Ok(()), |error| Err(E::custom(error)))
    }
}

impl<'de> DeserializeSeed<'de> for &mut Jobs<'_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        input.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut Jobs<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a job or a list of jobs")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        while let Some(job) = list.next_element::<Box<RawValue>>()? {
            self.add(
                self.line.get() - job.get().matches('\n').count() as u64,
                serde_json::from_str(job.get()),
            )?;
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let (line, mut job, mut is_listing) = (self.line.get(), Map::new(), false);
        while let Some(key) = map.next_key::<String>()? {
            is_listing |= key == "jobs";
            if key == "jobs" {
                map.next_value_seed(&mut *self)?
            } else {
                _ = job.insert(key, map.next_value()?)
            }
        }
        if is_listing { Ok(()) } else { self.add(line, Ok(job.into())) }
    }
}
