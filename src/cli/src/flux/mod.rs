//! The Flux instance, as the subcommands see it.

mod bridge;
mod jobs;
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

use bridge::Bridge;
pub use bridge::{is_errno, reword, unless_errno};
pub use jobs::Listing;

pub struct Flux {
    bridge: RefCell<Bridge>,
    id_prefix: String,
    user_names: RefCell<HashMap<u32, String>>,
}

impl Flux {
    pub fn connect() -> Result<Self> {
        let mut bridge = Bridge::start()?;
        let id_prefix = bridge.call("connect", json!([null])).map_err(|error| {
            anyhow!("no Flux instance answers; run `flux start`, or set FLUX_URI ({error:#})")
        })?;
        Ok(Self { bridge: RefCell::new(bridge), id_prefix, user_names: RefCell::default() })
    }

    fn call<T: DeserializeOwned>(&self, op: &str, args: Value) -> Result<T> {
        self.bridge.borrow_mut().call(op, args)
    }

    fn rpc<T: DeserializeOwned>(&self, topic: &str, payload: &Value) -> Result<T> {
        self.call("rpc", json!([topic, payload]))
    }

    /// If this instance is a job, moves to the instance that runs it and returns its id there.
    pub fn ascend(&self) -> Result<Option<JobId>> {
        let attribute =
            |name| unless_errno(self.call::<String>("attribute", json!([name])), &["ENOENT"]);
        let (Some(job), Some(uri)) = (attribute("jobid")?, attribute("parent-uri")?) else {
            return Ok(None);
        };
        self.call::<String>("connect", json!([uri])).context("cannot reach the parent instance")?;
        self.parse_id(&job).map(Some)
    }

    /// Reads a job id in any of Flux's forms.
    pub fn parse_id(&self, text: &str) -> Result<JobId> {
        // Flux carries ids as signed 64-bit integers, so none is greater.
        let id = unless_errno(self.call::<JobId>("job_id", json!([text])), &["EINVAL"])?;
        id.filter(|id| i64::try_from(id.0).is_ok())
            .with_context(|| format!("{} is not a job id; `flux jobs -a` lists them", quoted(text)))
    }

    /// A job id as Flux's own commands write it.
    pub fn id(&self, id: JobId) -> String {
        id.to_string().replacen('f', &self.id_prefix, 1)
    }

    /// The user's name, or number if there is no name.
    pub fn user(&self, uid: u32) -> String {
        let look_up = || self.call("user_name", json!([uid])).unwrap_or_else(|_| uid.to_string());
        self.user_names.borrow_mut().entry(uid).or_insert_with(look_up).clone()
    }
}
