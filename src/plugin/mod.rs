//! The safe glue: callbacks become the engine's events, and its actions become calls to Flux.
//!
//! Callbacks only take note and arm the timer; the timer's turn does the work. Calls that change
//! a job re-enter the plugin, so no `RefCell` here is borrowed across one, or across an await.

mod act;
mod admit;
mod answers;
mod clock;
mod decode;
mod faults;
mod history;
mod log;
mod observe;
mod priorities;
mod requeue;
mod services;
mod store;
mod survey;
mod turn;
mod window;

#[cfg(test)]
#[path = "../../t/cargo/replay.rs"]
mod replay;

use crate::ffi::{Args, Host, Level, Observer, Plugin, Request, Service};
use killbot_engine::{Engine, JobId, Settings};
use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeMap;
use std::ffi::CStr;
use std::fmt::Display;
use std::rc::Rc;

pub struct Killbot {
    host: Rc<Host>,
    clock: clock::Clock,
    engine: RefCell<Engine>,
    /// What went wrong, once it has. The engine is then never run again.
    panic: OnceCell<String>,
    /// The first `conf.update` has been accepted, so this is no refused load.
    loaded: Cell<bool>,
    /// All that was there at the load has been read.
    caught_up: Cell<bool>,
    hears_every_state: Cell<bool>,
    /// When every waiting job was last looked at.
    swept_at: Cell<f64>,
    instance: RefCell<decode::InstanceConfig>,
    /// When the timer will fire.
    alarm: Cell<f64>,
    /// After a full turn the job manager is left alone until then.
    breather_ends: Cell<f64>,
    /// By [`window::Module`].
    windows: RefCell<[window::Window; 2]>,
    /// In seconds of CPU time.
    longest_turn: Cell<f64>,
    backlog: RefCell<observe::Backlog>,
    latest: RefCell<decode::Latest>,
    surveyor: RefCell<survey::Surveyor>,
    store: RefCell<store::Store>,
    requeues: RefCell<requeue::Requeues>,
    guest_time: Cell<services::GuestTime>,
    /// Kept apart from the engine, so that they can be opened whatever state it is in.
    gates: RefCell<BTreeMap<JobId, String>>,
    faults: faults::Faults,
}

impl Plugin for Killbot {
    const NAME: &CStr = c"killbot";
    const TOPICS: &[&CStr] = &[
        // For DEPEND and SCHED see `Killbot::hear_every_state`.
        c"job.state.[!ds]*",
        // A topic costs Flux one fnmatch for each pattern that it tries. So this one stands for
        // `new` and `validate`, and takes in `create` and `inactive-add` to be rid of them.
        c"job.[cinv]*",
        c"job.priority.get",
        c"job.update",
        c"job.update.attributes.system.preemptible-after",
        c"conf.update",
        c"plugin.query",
    ];
    const SERVICES: &[Service] = services::SERVICES;

    fn new(host: Rc<Host>) -> Self {
        Self {
            host,
            clock: clock::Clock::new(),
            engine: RefCell::new(Engine::new(Settings::default())),
            panic: OnceCell::new(),
            loaded: Cell::new(false),
            caught_up: Cell::new(false),
            hears_every_state: Cell::new(false),
            swept_at: Cell::new(0.0),
            instance: RefCell::default(),
            alarm: Cell::new(f64::INFINITY),
            breather_ends: Cell::new(0.0),
            windows: RefCell::default(),
            longest_turn: Cell::new(0.0),
            backlog: RefCell::default(),
            latest: RefCell::default(),
            surveyor: RefCell::default(),
            store: RefCell::default(),
            requeues: RefCell::default(),
            guest_time: Cell::default(),
            gates: RefCell::default(),
            faults: faults::Faults::default(),
        }
    }

    fn callback(self: &Rc<Self>, topic: &str, args: &Args) -> Result<(), String> {
        let updates_class = topic.ends_with("preemptible-after");
        if topic == "plugin.query" {
            return self.query(args).map_err(|error| error.to_string());
        }
        if self.panic.get().is_some() {
            return if updates_class { Err(services::STOPPED.into()) } else { Ok(()) };
        }
        self.faults.trip("callback");
        let noted = match topic {
            "conf.update" => {
                return self.configure(args).map_err(|error| format!("killbot: {error}"));
            }
            "job.validate" => return self.validate(args),
            _ if updates_class => return self.validate_class_update(args),
            "job.new" => self.on_new(args),
            "job.update" => self.on_update(args),
            "job.priority.get" => self.on_priority(args),
            _ if topic.starts_with("job.state.") => self.on_state(args),
            _ => return Ok(()),
        };
        // A missed event leaves the table wrong, and then no decision can be trusted.
        if let Err(error) = noted {
            self.panicked(&format!("{topic}: {error}"));
        }
        self.schedule();
        Ok(())
    }

    fn request(self: &Rc<Self>, request: Request) {
        self.serve(request);
        self.schedule();
    }

    fn wake(self: &Rc<Self>) {
        self.alarm.set(f64::INFINITY);
        if self.panic.get().is_some() {
            self.stand_down();
        } else {
            self.take_turn();
            self.schedule();
        }
    }

    fn unload(self: &Rc<Self>) {
        if !self.loaded.get() {
            return;
        }
        if self.panic.get().is_none() {
            self.note_kills();
            let engine = self.engine.replace(Engine::new(Settings::default()));
            let settings = engine.settings().clone();
            let last_actions = engine.shut_down(self.clock.now());
            self.engine.replace(Engine::new(settings));
            for action in last_actions {
                self.act(action);
            }
        }
        self.open_gates();
        self.save_and_forget();
    }
}

impl Observer for Killbot {
    fn panicked(&self, message: &str) {
        self.host.log(Level::Error, &format!("panic: {message}; {}", services::STOPPED));
        if self.panic.set(message.into()).is_ok() {
            // Flux may be in the middle of an event, so the undoing waits for a turn of its own.
            self.host.wake_after(0.0);
        }
    }

    fn call_took(&self, seconds: f64) {
        if seconds > self.longest_turn.get() {
            self.longest_turn.set(seconds);
            self.host.log(Level::Debug, &format!("longest turn so far: {:.2} ms", seconds * 1e3));
        }
    }
}

impl Killbot {
    /// Undoes every lift, hold and gate without asking the engine what they were.
    fn stand_down(self: &Rc<Self>) {
        self.report("restore priorities", self.host.recompute_priorities());
        self.open_gates();
        while self.write_line() {}
        self.start_saving();
    }

    fn open_gates(self: &Rc<Self>) {
        for (job, label) in self.gates.take() {
            self.act(killbot_engine::Action::Ungate { job, label });
        }
    }

    /// Logs a failure to `attempt` something.
    fn report<T>(&self, attempt: impl Display, result: Result<T, impl Display>) -> Option<T> {
        let log = |error| self.host.log(Level::Error, &format!("could not {attempt}: {error}"));
        result.map_err(log).ok()
    }
}
