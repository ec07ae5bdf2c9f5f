// SPDX-License-Identifier: LGPL-3.0-only

//! Wires the parts to each other and to Flux: the table of handlers, and the timer's turn.

use super::actions::Actions;
use super::admission::Admission;
use super::config::Config;
use super::context::{Context, STOPPED};
use super::creation;
use super::debts::Debts;
use super::defaults::Defaults;
use super::followers::Followers;
use super::following::Following;
use super::gates::Gates;
use super::hazard;
use super::history::Histories;
use super::latest::Finder;
use super::notices::Notices;
use super::pacer::Pacer;
use super::place::Places;
use super::priorities::Priorities;
use super::prologs::Prologs;
use super::requeue::{Arrivals, Attempts, Requeues};
use super::runs::Runs;
use super::services::{self, Services};
use super::singletons::Singletons;
use super::status::{self, Reporter};
use super::store::Store;
use super::survey::Surveyor;
use super::tracker::Tracker;
use super::warnings::Warnings;
use super::window::Windows;
use super::work::Work;
use crate::ffi::{Args, Host, Level, Observer, Plugin, Request, Service};
use Handler::{Check, Note, Permit, Query};
use std::error::Error;
use std::ffi::CStr;
use std::io;
use std::rc::Rc;

pub struct Killbot {
    cx: Rc<Context>,
    pacer: Pacer,
    admission: Admission,
    config: Rc<Config>,
    gates: Rc<Gates>,
    priorities: Rc<Priorities>,
    prologs: Rc<Prologs>,
    debts: Rc<Debts>,
    store: Rc<Store>,
    defaults: Rc<Defaults>,
    places: Places,
    singletons: Rc<Singletons>,
    histories: Rc<Histories>,
    notices: Rc<Notices>,
    arrivals: Rc<Arrivals>,
    followers: Rc<Followers>,
    requeues: Rc<Requeues>,
    tracker: Rc<Tracker>,
    windows: Rc<Windows>,
    work: Rc<Work>,
    actions: Actions,
    services: Rc<Services>,
}

type Verdict = Result<(), Box<dyn Error>>;

/// The kinds differ in what an error means, and in what is answered once the plugin has stopped.
enum Handler {
    /// Takes note of an event. An error stops the plugin.
    Note(fn(&Killbot, &Args) -> io::Result<()>),
    /// May refuse what Flux would allow without us. Once stopped, it refuses nothing.
    Check(fn(&Killbot, &Args) -> Verdict),
    /// May allow what Flux would refuse without us. Once stopped, it allows nothing.
    Permit(fn(&Killbot, &Args) -> Verdict),
    /// Answers whatever has happened.
    Query(fn(&Killbot, &Args) -> io::Result<()>),
}

/// A topic that ends in a dot stands for all that begin so. Flux calls only for those that
/// [`Killbot::TOPICS`] asks for.
const HANDLERS: &[(&str, Handler)] = &[
    (
        "job.state.priority",
        Note(|bot, args| {
            bot.places.keep(args, bot.services.is_loading())?;
            bot.tracker.on_state(args)
        }),
    ),
    (
        "job.state.cleanup",
        Note(|bot, args| {
            bot.work.on_cleanup(args)?;
            bot.tracker.on_state(args)
        }),
    ),
    ("job.state.", Note(|bot, args| bot.tracker.on_state(args))),
    (
        "job.new",
        Note(|bot, args| {
            bot.tracker.on_new(args)?;
            bot.singletons.on_new(args)
        }),
    ),
    ("job.inactive-add", Note(|bot, args| bot.tracker.on_inactive_add(args))),
    (
        "job.create",
        Note(|bot, args| creation::on_create(&bot.cx, &bot.arrivals, &bot.followers, args)),
    ),
    ("job.update", Note(|bot, args| bot.tracker.on_update(args))),
    (
        "job.priority.get",
        Note(|bot, args| {
            bot.places.keep(args, bot.services.is_loading())?;
            bot.priorities.on_recompute(args)
        }),
    ),
    ("job.validate", Check(|bot, args| bot.admission.check_jobspec(args))),
    (
        "job.update.attributes.system.preemptible-after",
        Permit(|bot, args| bot.admission.check_class_update(args)),
    ),
    ("job.dependency.", Permit(Killbot::follow)),
    ("conf.update", Check(Killbot::configure)),
    ("plugin.query", Query(|bot, args| bot.services.query(args))),
];

fn handler_of(topic: &str) -> Option<&'static Handler> {
    let matches = |key: &str| topic == key || (key.ends_with('.') && topic.starts_with(key));
    HANDLERS.iter().find(|(key, _)| matches(key)).map(|(_, handler)| handler)
}

impl Plugin for Killbot {
    const NAME: &CStr = c"killbot";
    const TOPICS: &[&CStr] = &[
        // For DEPEND and SCHED see `Priorities::hear_every_state`.
        c"job.state.[!ds]*",
        // A topic costs Flux one fnmatch for each pattern that it tries. So this one stands for
        // `create`, `inactive-add`, `new`, `priority.get` and `validate`.
        c"job.[cinpv]*",
        c"job.update",
        c"job.update.attributes.system.preemptible-after",
        c"job.dependency.killbot-*",
        // `conf.update` and `plugin.query`.
        c"[cp]*.[qu]*",
    ];
    const SERVICES: &[Service] = services::SERVICES;

    fn new(host: Rc<Host>) -> Self {
        let cx = Context::new(host);
        let config = Config::new(&cx);
        let gates = Gates::new(&cx);
        let runs = Rc::new(Runs::default());
        let debts = Debts::new(&cx, &runs);
        let store = Store::new(&cx, &debts);
        let defaults = Defaults::new(&cx, &store);
        let finder = Finder::new(&cx, &debts, &runs);
        let warnings = Warnings::new(&cx);
        let work = Work::new(&cx, &store, &warnings);
        let priorities = Priorities::new(&cx, &store);
        let prologs = Prologs::new(&cx);
        let histories = Histories::new(&cx, &gates, &runs, &warnings);
        let notices = Notices::new(&cx, &config);
        let arrivals = Arrivals::new(&cx, &gates);
        let followers = Followers::new(&cx, &defaults, &finder, &runs);
        let singletons = Singletons::new(&cx, &debts, &followers);
        let attempts = Attempts::new(&cx, &arrivals, &debts, &runs);
        let requeues = Requeues::new(attempts, &defaults, &store, &followers, &singletons);
        let following = Following {
            cx: cx.clone(),
            defaults: defaults.clone(),
            finder,
            requeues: requeues.clone(),
        };
        let surveyor = Surveyor::new(&cx, &priorities, &prologs);
        let tracker =
            Tracker::new(&cx, &gates, &priorities, &prologs, &histories, &requeues, &warnings);
        let windows = Windows::new(&cx, &surveyor);
        let reporter = Reporter {
            cx: cx.clone(),
            config: config.clone(),
            followers: followers.clone(),
            notices: notices.clone(),
            requeues: requeues.clone(),
            tracker: tracker.clone(),
        };
        Self {
            actions: Actions::new(&cx, &gates, &store, &requeues, &surveyor, &tracker, &windows),
            services: Services::new(
                reporter, following, &prologs, &store, &surveyor, &tracker, &work,
            ),
            pacer: Pacer::default(),
            admission: Admission::new(&cx, &arrivals),
            places: Places::new(&cx, &runs),
            cx,
            config,
            gates,
            priorities,
            prologs,
            debts,
            store,
            defaults,
            singletons,
            histories,
            notices,
            arrivals,
            followers,
            requeues,
            tracker,
            windows,
            work,
        }
    }

    fn callback(&self, topic: &str, args: &Args) -> Result<(), String> {
        let (handler, stopped) = (handler_of(topic), self.cx.has_stopped());
        if !stopped && !matches!(handler, Some(Query(_))) {
            self.cx.faults.trip("callback");
        }
        match handler {
            Some(Query(answer)) => answer(self, args).map_err(|error| error.to_string()),
            Some(Permit(_)) if stopped => Err(STOPPED.into()),
            Some(Check(judge) | Permit(judge)) if !stopped => {
                judge(self, args).map_err(|error| error.to_string())
            }
            Some(Note(note)) if !stopped => {
                // A missed event leaves the table wrong, and then no decision can be trusted.
                if let Err(error) = note(self, args) {
                    self.cx.stop(&format!("{topic}: {error}"));
                }
                self.arm_timer();
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn request(&self, request: Request) {
        self.services.serve(request);
        self.arm_timer();
    }

    fn wake(&self) {
        self.pacer.timer_fired();
        if self.cx.has_stopped() {
            self.stand_down();
        } else {
            self.take_turn();
            self.arm_timer();
        }
        // Flux commits this turn's events only later, so no mark is ever saved without its debt.
        self.debts.start_saving();
    }

    fn unload(&self) {
        if !self.config.is_accepted() {
            return;
        }
        if !self.cx.has_stopped() {
            self.take_leave();
            self.store.note_kills();
            for action in self.cx.shut_down_engine() {
                self.actions.carry_out(action);
            }
        }
        self.gates.remove_all();
        self.tracker.steering().restore_all();
        self.debts.start_saving();
        self.work.record();
        self.store.save_and_forget();
    }
}

impl Observer for Killbot {
    fn panicked(&self, message: &str) {
        self.cx.stop(message);
    }

    fn task_ran(&self) {
        if self.cx.has_stopped() {
            // There are no turns to do this.
            self.store.start_saving();
        }
        self.arm_timer();
    }

    fn call_took(&self, seconds: f64) {
        if self.pacer.note_call(seconds) {
            let text = format!("longest turn so far: {:.2} ms", seconds * 1e3);
            self.cx.host.log(Level::Debug, &text);
        }
    }
}

impl Killbot {
    /// A bounded slice of whatever there is to do.
    fn take_turn(&self) {
        self.cx.faults.trip("turn");
        // 1. The first turn asks for the stored state.
        self.start_loading();
        let Some(mut turn) = self.pacer.begin_turn(self.cx.now()) else { return };
        while !self.cx.has_stopped() {
            let now = self.cx.now();
            if !turn.goes_on(now) {
                break;
            }
            // 2. Bring the engine's table up to date.
            if self.tracker.look_up_next() || self.prologs.ask_next(now) {
                continue;
            }
            // 3. Finish recording what was decided.
            if self.store.write_line() {
                continue;
            }
            // 4. Only then do the next thing that the engine wants.
            if now < self.may_act_at() {
                break;
            }
            let action = self.cx.engine_mut().poll_action(now);
            let Some(action) = action else { break };
            turn.owe(self.actions.carry_out(action));
        }
        // 5. Send the requests that have become due.
        self.windows.start_pings();
        self.histories.start_reading();
        if !self.services.is_loading() {
            self.requeues.start();
            self.followers.start();
        }
        self.store.start_saving();
    }

    /// Arms the timer for when there is next something to do.
    fn arm_timer(&self) {
        if self.cx.has_stopped() {
            return;
        }
        // Until the load is over, nobody can tell which run stands for a job.
        let may_follow = !self.services.is_loading();
        let has_chores = self.store.has_work()
            || self.debts.has_work()
            || self.priorities.has_lookups()
            || self.histories.has_work()
            || (may_follow && self.followers.has_work());
        let engine_due = || Some(self.cx.engine().poll_timeout()?.max(self.may_act_at()));
        let timed = || {
            engine_due()
                .into_iter()
                .chain(self.prologs.due())
                .chain(self.requeues.due().filter(|_| may_follow))
                .reduce(f64::min)
        };
        let Some(due) = has_chores.then_some(0.0).or_else(timed) else { return };
        if let Some(delay) = self.pacer.bring_forward(due, || self.cx.now()) {
            self.cx.host.wake_after(delay);
        }
    }

    /// Never, until the stored state is read: it may say that we are paused.
    fn may_act_at(&self) -> f64 {
        if self.store.is_loaded() { self.windows.open_at() } else { f64::INFINITY }
    }

    fn start_loading(&self) {
        if let Some(loading) = self.store.begin_loading() {
            self.cx.host.spawn(hazard::watch(self.cx.clone()));
            let requeues = self.requeues.clone();
            self.cx.host.spawn(async move {
                loading.await;
                requeues.resume();
            });
        }
    }

    fn configure(&self, args: &Args) -> Verdict {
        self.config.update(args).map_err(|error| format!("killbot: {error}"))?;
        self.defaults.configure(args)?;
        self.tracker.on_settings();
        self.cx.host.spawn(self.notices.clone().watch());
        self.arm_timer();
        Ok(())
    }

    fn follow(&self, args: &Args) -> Verdict {
        self.followers.on_dependency(args)?;
        self.arm_timer();
        Ok(())
    }

    /// Tells the operator what waits for the plugin's return.
    fn take_leave(&self) {
        let waiting = [
            ("there is no requeue for", self.requeues.owed(None)),
            ("dependencies keep waiting", self.followers.waiting()),
        ];
        for (what, jobs) in waiting.iter().filter(|(_, jobs)| !jobs.is_empty()) {
            self.cx.host.log(
                Level::Warning,
                &format!("until the plugin is loaded again, {what} {}", status::some_of(jobs)),
            );
        }
    }

    /// Undoes every hold, gate and constraint without asking the engine what they were.
    fn stand_down(&self) {
        self.cx.report("restore priorities", self.cx.host.recompute_priorities());
        self.gates.remove_all();
        self.tracker.steering().restore_all();
        while self.store.write_line() {}
        self.store.start_saving();
    }
}
