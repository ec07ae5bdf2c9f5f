// SPDX-License-Identifier: LGPL-3.0-only

//! Takes up the configuration: our settings, and what matters to us in the rest.

use super::context::Context;
use super::decode::{self, InstanceConfig};
use crate::ffi::Args;
use killbot_engine::Settings;
use serde_json::Value;
use std::cell::RefCell;
use std::error::Error;
use std::rc::Rc;
use std::sync::Arc;

pub struct Config {
    cx: Rc<Context>,
    instance: RefCell<Option<InstanceConfig>>,
}

impl Config {
    pub fn new(cx: &Rc<Context>) -> Rc<Self> {
        Rc::new(Self { cx: cx.clone(), instance: RefCell::default() })
    }

    /// The settings are read whole before any takes effect, so a refusal changes nothing.
    pub fn update(&self, args: &Args) -> Result<(), Box<dyn Error>> {
        let (table, instance) = args.read(|args| decode::config(args))??;
        let arguments = match self.cx.host.load_arguments().as_str() {
            "" => Value::Null,
            text => serde_json::from_str(text)?,
        };
        let settings = Settings::from_tables([&table, &arguments])?;
        let settings = Settings { parents: instance.parents.clone(), ..settings };
        settings.check_shares()?;
        self.cx.is_private.set(instance.private_mode);
        self.cx.engine_mut().set_settings(self.cx.now(), settings);
        self.instance.replace(Some(instance));
        Ok(())
    }

    /// False for a load that was refused.
    pub fn is_accepted(&self) -> bool {
        self.instance.borrow().is_some()
    }

    pub fn is_private(&self) -> bool {
        self.cx.is_private.get()
    }

    pub fn loads_killbot(&self) -> bool {
        self.instance.borrow().as_ref().is_some_and(|instance| instance.loads_killbot)
    }

    pub fn queues(&self) -> Vec<Arc<str>> {
        self.instance.borrow().as_ref().map_or_else(Vec::new, |instance| instance.queues.clone())
    }
}
