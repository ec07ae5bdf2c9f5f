//! Reads the eventlogs of jobs that are older than the load.

use super::Killbot;
use killbot_engine::stored::{self, Entry};
use killbot_engine::{History, JobId};
use serde::Deserialize;
use serde_json::json;
use std::io;
use std::rc::Rc;

/// Eventlogs asked for at a time.
pub const READERS: usize = 4;

impl Killbot {
    pub(super) fn start_reading_histories(self: &Rc<Self>) {
        loop {
            let mut backlog = self.backlog.borrow_mut();
            if backlog.readers >= READERS.min(backlog.to_read.len() + backlog.readers) {
                return;
            }
            backlog.readers += 1;
            drop(backlog);
            self.host.spawn(self.clone().read_histories());
        }
    }

    async fn read_histories(self: Rc<Self>) {
        let next = || self.backlog.borrow_mut().to_read.pop();
        while let Some(id) = next() {
            // Without its history a job counts as having begun at the load, which is safe.
            let eventlog =
                self.report(format_args!("read the eventlog of {id}"), self.eventlog(id).await);
            let history = eventlog
                .map_or_else(History::default, |log| stored::history(&log, self.clock.shift()));
            self.gates.borrow_mut().extend(history.gate.clone().map(|label| (id, label)));
            self.engine.borrow_mut().handle_history(self.clock.now(), id, history);
        }
        self.backlog.borrow_mut().readers -= 1;
        self.schedule();
    }

    pub(super) fn eventlog(
        &self,
        id: JobId,
    ) -> impl Future<Output = io::Result<Vec<Entry>>> + use<> {
        #[derive(Deserialize)]
        struct Answer {
            eventlog: Vec<Entry>,
        }
        let reply = self.host.rpc("job-manager.getattr", &json!({"id": id, "attrs": ["eventlog"]}));
        async { Ok(serde_json::from_str::<Answer>(&reply.await?)?.eventlog) }
    }
}
