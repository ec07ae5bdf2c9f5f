// SPDX-License-Identifier: LGPL-3.0-only

//! A job's signed request, in the form of RFC 39: a header, the jobspec and a signature.

use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use serde_json::Value;
use std::io;

pub struct Signed {
    pub text: String,
    jobspec: Value,
}

impl Signed {
    pub fn read(text: String) -> io::Result<Self> {
        let payload =
            text.split('.').nth(1).ok_or(io::Error::other("its request is not signed"))?;
        let payload = BASE64.decode(payload).map_err(io::Error::other)?;
        // Flux's own commands sign the NUL that ends the text.
        let jobspec = serde_json::from_slice(payload.strip_suffix(b"\0").unwrap_or(&payload));
        Ok(Self { jobspec: jobspec.map_err(io::Error::other)?, text })
    }

    pub fn tasks(&self) -> &Value {
        &self.jobspec["tasks"]
    }

    pub fn dependencies(&self) -> &[Value] {
        self.jobspec["attributes"]["system"]["dependencies"].as_array().map_or(&[], Vec::as_slice)
    }

    /// The request as the instance's owner would have written it for another queue. The owner's needs
    /// no signature. A job that could be moved had no constraints but its queue's.
    pub fn for_queue(&self, owner: u32, queue: &str, time_limit: &Value) -> Option<Self> {
        let mut jobspec = self.jobspec.clone();
        let system = jobspec.pointer_mut("/attributes/system")?.as_object_mut()?;
        system.remove("constraints");
        system.insert("queue".into(), queue.into());
        if time_limit.is_number() {
            system.insert("duration".into(), time_limit.clone());
        }
        let header = format!("version\0i1\0userid\0i{owner}\0mechanism\0snone\0");
        let text = format!("{}.{}.none", BASE64.encode(header), BASE64.encode(jobspec.to_string()));
        Some(Self { text, jobspec })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_request_for_another_queue_differs_only_in_what_the_first_queue_gave_it() {
        let system = json!({"queue": "old", "constraints": {"properties": ["old"]}, "cwd": "/ü"});
        let jobspec = json!({"tasks": [1], "attributes": {"system": system}});
        let first =
            Signed::read(format!("aGVhZA==.{}.c2ln", BASE64.encode(format!("{jobspec}\0"))))
                .unwrap();
        let moved = Signed::read(first.for_queue(7, "new", &json!(60)).unwrap().text).unwrap();
        assert!(moved.text.ends_with(".none"));
        let system = json!({"queue": "new", "duration": 60, "cwd": "/ü"});
        assert_eq!(moved.jobspec, json!({"tasks": [1], "attributes": {"system": system}}));
    }
}
