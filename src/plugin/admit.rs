//! What the plugin accepts or refuses: settings, submissions and updates.

use super::Killbot;
use super::decode::{self, Standing};
use crate::ffi::{Args, JobState};
use killbot_engine::model::duration;
use killbot_engine::stored::Versioned;
use killbot_engine::{JobId, Settings};
use serde_json::{Value, json};
use std::error::Error;
use std::io;

impl Killbot {
    /// The settings are read whole before any takes effect, so a refusal changes nothing.
    pub(super) fn configure(&self, args: &Args) -> Result<(), Box<dyn Error>> {
        let (table, instance) = args.read(|args| decode::config(args))??;
        let arguments = match self.host.load_arguments().as_str() {
            "" => Value::Null,
            text => serde_json::from_str(text)?,
        };
        let settings = Settings::from_tables([&table, &arguments])?;
        self.engine.borrow_mut().set_settings(self.clock.now(), settings);
        self.instance.replace(instance);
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
        let job = args.read(|job| decode::standing(job))?;
        let (class, queue) = (job.class.clone(), job.queue.clone());
        let engine = self.engine.borrow();
        if header.state == JobState::New {
            args.read(|job| decode::wishes(job))??;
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
        let new = args.read(|update| decode::class(update.get(c"value")))??;
        let old = args.read(|job| decode::standing(job))?.class.unwrap_or(None);
        let [new, old] = [new, old].map(|class| class.unwrap_or(f64::INFINITY));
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
    pub(super) fn enter_queue(&self, args: &Args) {
        let applied =
            args.read(|job| decode::standing(job)).and_then(|job| self.apply_default(&job));
        self.report("apply a queue's preemptible-after", applied);
    }

    fn apply_default(&self, job: &Standing) -> io::Result<()> {
        if job.own_class() != Ok(None) {
            return Ok(());
        }
        let default = self.engine.borrow().settings().class_in_queue(&job.queue, None);
        let class = match default {
            Ok(Some(class)) => json!(class),
            // It has left the queue whose default it had.
            _ if job.class != Ok(None) => json!("inf"),
            _ => return Ok(()),
        };
        let updates = json!({
            "attributes.system.killbot-queue-default": Versioned::new(json!({"preemptible-after": class})),
            "attributes.system.preemptible-after": class,
        });
        self.host.update_jobspec(&updates.to_string())
    }
}
