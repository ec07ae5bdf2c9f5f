//! What would be preempted now: a dry run on a copy of the plugin's state.

use crate::model::ParseError;
use crate::record::{Event, Party, Victim};
use crate::view::{ClusterSnapshot, JobSnapshot, Why};
use crate::{Action, Engine, History, Inventory, JobId, LimitSurvey, Settings};
use std::collections::BTreeMap;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Preview {
    /// Each waiting job for which jobs would be ended, in the order served.
    pub decisions: Vec<(Party, Vec<Victim>)>,
    /// What becomes of each job in SCHED.
    pub verdicts: BTreeMap<JobId, Why>,
}

/// Makes one pass as if the plugin were not paused and no plan were under way. A job counts as
/// having waited long enough once `kill_after` has passed: 0 shows what is coming.
pub fn preview(
    cluster: &ClusterSnapshot,
    jobs: impl IntoIterator<Item = JobSnapshot>,
    kill_after: f64,
) -> Result<Preview, ParseError> {
    let now = cluster.time;
    let mut engine =
        Engine::new(Settings { dry_run: true, kill_after, ..cluster.settings.clone() });
    engine.set_inventory(Inventory::from_r(&cluster.execution)?);
    engine.set_recent_kills(cluster.recent_kills.iter().copied());
    for JobSnapshot { facts, state, history } in jobs {
        let id = facts.id;
        engine.handle_job(now, facts);
        engine.handle_state(now, id, state);
        engine.expect_history(id);
        engine.handle_history(now, id, History { warning: None, ..history });
    }
    let mut preview = Preview::default();
    while let Some(action) = engine.poll_action(now) {
        match action {
            Action::Survey(query) => {
                let answer = (cluster.survey.clone(), LimitSurvey::default());
                engine.handle_survey(now, query.ticket, Ok(answer));
            }
            Action::Record(record) => {
                if let Event::Decision { waiter, victims, .. } = record.event {
                    preview.decisions.push((waiter, victims));
                }
            }
            _ => {}
        }
    }
    let in_line: Vec<JobId> = engine.jobs_in_line().collect();
    preview.verdicts = in_line.into_iter().map(|id| (id, engine.why(now, id))).collect();
    Ok(preview)
}
