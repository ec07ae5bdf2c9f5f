// SPDX-License-Identifier: LGPL-3.0-only

//! What an operator should know about settings that are accepted, and may not do what was meant.

use super::config::Config;
use super::context::Context;
use crate::ffi::Level;
use killbot_engine::Groups;
use killbot_engine::model::{accounting, quoted};
use serde_json::{Value, json};
use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;

/// Seconds. No callback tells of a plugin that is loaded after us, or of its data.
const LONGEST_PAUSE: f64 = 300.0;
const BY_HAND: &str = "the plugin was loaded by hand and will not survive a restart: add it to `plugins` in [job-manager]";

pub struct Notices {
    cx: Rc<Context>,
    config: Rc<Config>,
    /// Those that have users in flux-accounting. None until it has been asked.
    banks: RefCell<Option<BTreeSet<String>>>,
    logged: RefCell<Vec<String>>,
    /// How often the settings have been taken up.
    round: Cell<u64>,
}

/// Tells the engine whether flux-accounting is there to vouch for banks, if any has a tier.
pub async fn look_for_accounting(cx: &Context) {
    if cx.engine().settings().banks.is_empty() {
        return;
    }
    if let Ok(answer) = cx.host.rpc("job-manager.jobtap", &json!({"query_only": true})).await
        && !cx.has_stopped()
    {
        let answer: Value = serde_json::from_str(&answer).unwrap_or_default();
        let plugins = answer["plugins"].as_array();
        let has_accounting = plugins.is_some_and(|it| it.contains(&json!(accounting::PLUGIN)));
        let groups = Groups { has_accounting, ..cx.engine().groups().clone() };
        cx.engine_mut().set_groups(groups);
    }
}

impl Notices {
    pub fn new(cx: &Rc<Context>, config: &Rc<Config>) -> Rc<Self> {
        let (banks, logged, round) = Default::default();
        Rc::new(Self { cx: cx.clone(), config: config.clone(), banks, logged, round })
    }

    /// Tells the engine which of the queues and banks in its settings do not exist.
    fn note_absent_groups(&self) {
        let (queues, banks) = (self.config.queues(), self.banks.borrow());
        let (settings, has_accounting) =
            (self.cx.engine().settings().clone(), self.cx.engine().groups().has_accounting);
        let absent_queues =
            settings.queues.into_keys().filter(|name| !queues.iter().any(|it| **it == **name));
        let absent_banks = settings
            .banks
            .into_keys()
            .filter(|name| banks.as_ref().is_some_and(|it| !it.contains(name)));
        let (absent_queues, absent_banks) = (absent_queues.collect(), absent_banks.collect());
        self.cx.engine_mut().set_groups(Groups { has_accounting, absent_queues, absent_banks });
    }

    pub fn all(&self) -> Vec<String> {
        let engine = self.cx.engine();
        let Groups { has_accounting, absent_queues, absent_banks } = engine.groups();
        let describe = |name: &String| {
            format!("the settings name queue {}, which does not exist", quoted(name))
        };
        let mut notices = Vec::from_iter(absent_queues.iter().map(describe));
        for name in engine.settings().banks.keys().filter(|_| self.banks.borrow().is_some()) {
            let trouble = match absent_banks.contains(name) {
                _ if !has_accounting => "does not count without flux-accounting",
                true => {
                    "counts for no job: in flux-accounting that bank does not exist, or has no users"
                }
                false => continue,
            };
            notices.push(format!("the tier of bank {} {trouble}", quoted(name)));
        }
        notices.extend((!self.config.loads_killbot()).then(|| BY_HAND.into()));
        notices
    }

    /// To be run whenever the settings are taken up. It ends when they next are.
    pub async fn watch(self: Rc<Self>) {
        let round = self.round.get() + 1;
        self.round.set(round);
        let mut pause: f64 = 0.0;
        loop {
            // The first pause lets the plugins that come after us be loaded.
            self.cx.host.sleep(pause).await;
            if self.round.get() != round || self.cx.has_stopped() {
                return;
            }
            look_for_accounting(&self.cx).await;
            self.read_banks().await;
            if self.cx.has_stopped() {
                return;
            }
            self.note_absent_groups();
            let notices = self.all();
            for notice in notices.iter().filter(|it| !self.logged.borrow().contains(it)) {
                self.cx.host.log(Level::Warning, notice);
            }
            self.logged.replace(notices);
            if self.cx.engine().settings().banks.is_empty() {
                return;
            }
            pause = (pause * 2.0).clamp(1.0, LONGEST_PAUSE);
        }
    }

    /// The answer lists every user, so it is asked for only while some bank is unaccounted for.
    async fn read_banks(&self) {
        let is_known =
            |name| self.banks.borrow().as_ref().is_some_and(|known| known.contains(name));
        if self.cx.engine().settings().banks.keys().all(is_known) {
            return;
        }
        let answer = self
            .cx
            .host
            .rpc("job-manager.jobtap-query", &json!({"name": accounting::PLUGIN}))
            .await;
        let answer: Value =
            answer.ok().and_then(|it| serde_json::from_str(&it).ok()).unwrap_or_default();
        let users = answer["mf_priority_map"].as_array().into_iter().flatten();
        let banks = users.filter_map(|user| user["banks"].as_array()).flatten();
        self.banks.replace(Some(
            banks.filter_map(|bank| bank["bank_name"].as_str().map(String::from)).collect(),
        ));
    }
}
