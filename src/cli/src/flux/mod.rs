//! The Flux instance, as the subcommands see it.

mod enclosing;
mod errors;
mod jobs;
mod latest;
mod limits;
mod plugin;
mod record;

use std::cell::RefCell;
use std::collections::HashMap;

use anyhow::{Context, Result, anyhow};
use killbot_engine::JobId;
use killbot_engine::model::quoted;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::ffi::{Handle, Libflux};
pub use enclosing::{Subject, named};
pub use errors::{is_errno, reword, unless_errno};
pub use jobs::Listing;

pub struct Flux {
    library: Libflux,
    handle: RefCell<Handle>,
    id_prefix: String,
    user_names: RefCell<HashMap<u32, String>>,
}

fn decode<T: DeserializeOwned>(answer: &str) -> Result<T> {
    serde_json::from_str(if answer.is_empty() { "null" } else { answer })
        .context("cannot read the answer; are the plugin and the command of one release?")
}

impl Flux {
    pub fn connect() -> Result<Self> {
        let library = Libflux::load()?;
        let handle = library.open(None).map_err(|error| {
            anyhow!("no Flux instance answers; run `flux start`, or set FLUX_URI ({error:#})")
        })?;
        Ok(Self {
            library,
            handle: handle.into(),
            id_prefix: library.id_prefix(),
            user_names: RefCell::default(),
        })
    }

    pub fn rpc<T: DeserializeOwned>(&self, topic: &str, payload: &Value) -> Result<T> {
        decode(&self.handle.borrow().rpc(topic, &payload.to_string())?)
    }

    pub fn rpc_to<T: DeserializeOwned>(
        &self,
        rank: u32,
        topic: &str,
        payload: &Value,
    ) -> Result<T> {
        decode(&self.handle.borrow().rpc_to(rank, topic, &payload.to_string())?)
    }

    /// One of this broker's attributes.
    pub fn attribute(&self, name: &str) -> Result<Option<String>> {
        let answer = self.rpc::<Value>("attr.get", &json!({"name": name}));
        Ok(unless_errno(answer, &[libc::ENOENT])?
            .and_then(|it| it["value"].as_str().map(String::from)))
    }

    /// If this instance is a job, moves to the instance that runs it and returns its id there.
    fn ascend(&self) -> Result<Option<JobId>> {
        let (Some(job), Some(uri)) = (self.attribute("jobid")?, self.attribute("parent-uri")?)
        else {
            return Ok(None);
        };
        self.handle
            .replace(self.library.open(Some(&uri)).context("cannot reach the parent instance")?);
        self.parse_id(&job).map(Some)
    }

    /// A value of the instance's configuration, or null.
    pub fn config(&self, table: &str, key: &str) -> Result<Value> {
        Ok(self.rpc::<Value>("config.get", &json!({}))?[table][key].take())
    }

    /// Reads a job id in any of Flux's forms.
    pub fn parse_id(&self, text: &str) -> Result<JobId> {
        // Flux carries ids as signed 64-bit integers, so none is greater.
        let id = self.library.parse_id(text).map(JobId);
        id.filter(|id| i64::try_from(id.0).is_ok())
            .with_context(|| format!("{} is not a job id; `flux jobs -a` lists them", quoted(text)))
    }

    /// A job id as Flux's own commands write it.
    pub fn id(&self, id: JobId) -> String {
        id.to_string().replacen('f', &self.id_prefix, 1)
    }

    /// The user's name, or number if there is no name.
    pub fn user(&self, uid: u32) -> String {
        let look_up = || {
            uzers::get_user_by_uid(uid)
                .map_or(uid.to_string(), |user| user.name().to_string_lossy().into())
        };
        self.user_names.borrow_mut().entry(uid).or_insert_with(look_up).clone()
    }
}
