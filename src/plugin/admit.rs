//! What the plugin accepts or refuses: settings, submissions and updates.

use super::Killbot;
use super::decode::{CLASS, KILLBOT, QUEUE, QUEUE_DEFAULT, Selection};
use crate::ffi::{Args, JobState};
use killbot_engine::model::duration;
use killbot_engine::stored::Versioned;
use killbot_engine::{JobId, Settings};
use serde::Deserialize;
use serde_json::{Value, json};
use std::error::Error;
use std::io;
use std::sync::Arc;

/// What matters to us in the rest of the instance's configuration.
#[derive(Debug, Default)]
pub struct InstanceConfig {
    pub private_mode: bool,
    /// The anonymous queue's name is empty.
    pub queues: Vec<Arc<str>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Config {
    killbot: Value,
    private: Value,
    queues: Value,
}

impl Killbot {
    /// The settings are read whole before any takes effect, so a refusal changes nothing.
    pub(super) fn configure(&self, args: &Args) -> Result<(), Box<dyn Error>> {
        let config: Config = serde_json::from_str(&args.select(&[
            (c"killbot", &[c"conf", c"job-manager", c"killbot"]),
            (c"private", &[c"conf", c"access", c"private-mode"]),
            (c"queues", &[c"conf", c"queues"]),
        ])?)?;
        let arguments = match self.host.load_arguments().as_str() {
            "" => Value::Null,
            text => serde_json::from_str(text)?,
        };
        let settings = Settings::from_tables([&config.killbot, &arguments])?;
        self.engine.borrow_mut().set_settings(self.clock.now(), settings);

        let named = config.queues.as_object().filter(|queues| !queues.is_empty());
        let queues =
            named.map_or(vec![Arc::default()], |q| q.keys().map(|k| k.as_str().into()).collect());
        self.instance.replace(InstanceConfig { private_mode: config.private == true, queues });
        self.loaded.set(true);
        self.schedule();
        Ok(())
    }

    /// Flux also calls this for an update, with the jobspec as it would become.
    pub(super) fn validate(&self, args: &Args) -> Result<(), String> {
        self.check_jobspec(args).map_err(|error| error.to_string())
    }

    fn check_jobspec(&self, args: &Args) -> Result<(), Box<dyn Error>> {
        let header = args.job()?;
        let is_new = header.state == JobState::New;
        let text = args.select(&[CLASS, QUEUE, if is_new { KILLBOT } else { QUEUE_DEFAULT }])?;
        let job = Selection::new(&text)?;
        let (class, queue) = (job.class("class"), job.name("queue"));
        let engine = self.engine.borrow();
        if is_new {
            job.wishes()?;
            engine.settings().class_in_queue(&queue, class?)?;
        } else if let (Ok(class), Some(old)) = (class, engine.facts(JobId(header.id))) {
            // A job that was let in before a cap may keep its class, or lower it.
            if queue != old.queue {
                engine.settings().class_in_queue(&queue, job.own_class()?)?;
            } else if class.is_some_and(|class| class > old.class) {
                engine.settings().class_in_queue(&queue, class)?;
            }
        }
        Ok(())
    }

    pub(super) fn validate_class_update(&self, args: &Args) -> Result<(), String> {
        self.check_class_update(args).map_err(|error| error.to_string())
    }

    fn check_class_update(&self, args: &Args) -> Result<(), Box<dyn Error>> {
        let text = args.select(&[CLASS, (c"value", &[c"value"])])?;
        let job = Selection::new(&text)?;
        let new = job.class("value")?.unwrap_or(f64::INFINITY);
        let old = job.class("class").unwrap_or(None).unwrap_or(f64::INFINITY);
        if matches!(args.job()?.state, JobState::Run | JobState::Cleanup) && new > old {
            let old = duration::format(old);
            return Err(format!(
                "preemptible-after: a running job's can be lowered from {old}, but not raised"
            )
            .into());
        }
        Ok(())
    }

    /// Writes the queue's default into the jobspec, where its owner can see it, and where no
    /// later change of the settings can shorten it.
    pub(super) fn apply_queue_default(&self, job: &Selection) -> io::Result<()> {
        if job.own_class() != Ok(None) {
            return Ok(());
        }
        let default = self.engine.borrow().settings().class_in_queue(&job.name("queue"), None);
        let class = match default {
            Ok(Some(class)) => json!(class),
            // It has left the queue whose default it had.
            _ if job.class("class") != Ok(None) => json!("inf"),
            _ => return Ok(()),
        };
        let updates = json!({
            "attributes.system.killbot-queue-default": Versioned::new(json!({"preemptible-after": class})),
            "attributes.system.preemptible-after": class,
        });
        self.host.update_jobspec(&updates.to_string())
    }
}
