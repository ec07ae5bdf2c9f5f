// SPDX-License-Identifier: LGPL-3.0-only

//! What an operator should know about settings that are accepted, and may not do what was meant.

use super::config::Config;
use super::context::Context;
use crate::ffi::Level;
use killbot_engine::Groups;
use killbot_engine::model::{accounting, quoted};
use killbot_engine::settings::Handler;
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
    /// Those whose use it controls. Anyone may use the others.
    queues: RefCell<BTreeSet<String>>,
    logged: RefCell<Vec<String>>,
    /// How often the settings have been taken up.
    round: Cell<u64>,
}

/// Tells the engine whether flux-accounting is there to vouch for banks, if the settings name any.
pub async fn look_for_accounting(cx: &Context) {
    if !cx.engine().settings().banks.is_empty() {
        ask_for_plugins(cx).await;
    }
}

async fn ask_for_plugins(cx: &Context) {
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
        let (banks, queues, logged, round) = Default::default();
        Rc::new(Self { cx: cx.clone(), config: config.clone(), banks, queues, logged, round })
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
        let (settings, has_asked) = (engine.settings(), self.banks.borrow().is_some());
        for name in
            settings.privileged_queues().filter(|it| has_asked && !absent_queues.contains(*it))
        {
            let cause = match has_accounting {
                false => "flux-accounting is not loaded",
                true if !self.queues.borrow().contains(name) => {
                    "flux-accounting does not know that queue"
                }
                true => continue,
            };
            let what = if settings.queue(name).tier > Some(0) { "tier" } else { "share" };
            notices.push(format!(
                "any user may use queue {} and its {what}, for {cause}",
                quoted(name)
            ));
        }
        if settings.handler != Handler::Minkill && settings.shares().next().is_some() {
            notices.push("shares count only under handler=minkill".into());
        }
        for (name, bank) in settings.banks.iter().filter(|_| has_asked) {
            let trouble = match absent_banks.contains(name) {
                _ if !has_accounting => "does not count without flux-accounting",
                true => {
                    "counts for no job: in flux-accounting that bank does not exist, or has no users"
                }
                false => continue,
            };
            let what = if bank.tier.is_some() { "tier" } else { "share" };
            notices.push(format!("the {what} of bank {} {trouble}", quoted(name)));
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
            self.refresh().await;
            if self.cx.has_stopped() {
                return;
            }
            let notices = self.all();
            for notice in notices.iter().filter(|it| !self.logged.borrow().contains(it)) {
                self.cx.host.log(Level::Warning, notice);
            }
            self.logged.replace(notices);
            if !self.needs_accounting() {
                return;
            }
            pause = (pause * 2.0).clamp(1.0, LONGEST_PAUSE);
        }
    }

    fn needs_accounting(&self) -> bool {
        let engine = self.cx.engine();
        !engine.settings().banks.is_empty()
            || engine.settings().privileged_queues().next().is_some()
    }

    /// It waits for nothing unless the settings rest on flux-accounting.
    pub async fn refresh(&self) {
        if self.needs_accounting() {
            ask_for_plugins(&self.cx).await;
            self.read_accounts().await;
        }
        if !self.cx.has_stopped() {
            self.note_absent_groups();
        }
    }

    /// The answer lists every user, so it is asked for only while some bank or queue is unaccounted for.
    async fn read_accounts(&self) {
        let are_all_known = self.banks.borrow().as_ref().is_some_and(|banks| {
            let engine = self.cx.engine();
            engine.settings().banks.keys().all(|name| banks.contains(name))
                && engine.settings().privileged_queues().all(|it| self.queues.borrow().contains(it))
        });
        if are_all_known {
            return;
        }
        let answer = self
            .cx
            .host
            .rpc("job-manager.jobtap-query", &json!({"name": accounting::PLUGIN}))
            .await;
        let answer: Value =
            answer.ok().and_then(|it| serde_json::from_str(&it).ok()).unwrap_or_default();
        let queues = answer["queues"].as_object().into_iter().flatten();
        self.queues.replace(queues.map(|(name, _)| name.clone()).collect());
        let users = answer["mf_priority_map"].as_array().into_iter().flatten();
        let banks = users.filter_map(|user| user["banks"].as_array()).flatten();
        self.banks.replace(Some(
            banks.filter_map(|bank| bank["bank_name"].as_str().map(String::from)).collect(),
        ));
    }
}
