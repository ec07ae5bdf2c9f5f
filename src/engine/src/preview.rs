//! What would be preempted now: a dry run on a copy of the plugin's state.

use crate::model::ParseError;
use crate::model::accounting::LIFTABLE;
use crate::model::class::Precedence;
use crate::record::{Event, Party, Victim};
use crate::view::{ClusterSnapshot, JobSnapshot, Why};
use crate::{Action, Engine, History, Inventory, JobId, LimitSurvey, Settings};
use std::collections::BTreeMap;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Preview {
    /// Each waiting job for which jobs would be ended, in the order served.
    pub decisions: Vec<(Party, Vec<Victim>)>,
    /// What becomes of each job in SCHED, and of each that waits on an accounting limit.
    pub verdicts: BTreeMap<JobId, Why>,
    /// Of each active job.
    pub precedences: BTreeMap<JobId, Precedence>,
}

/// Makes one pass as if the plugin were not paused and no plan were under way. `limits` has the
/// dependencies of every job in DEPEND.
pub fn preview(
    cluster: &ClusterSnapshot,
    jobs: impl IntoIterator<Item = JobSnapshot>,
    limits: &LimitSurvey,
) -> Result<Preview, ParseError> {
    let now = cluster.time;
    let mut engine = Engine::new(Settings { dry_run: true, ..cluster.settings.clone() });
    engine.set_inventory(Inventory::from_r(&cluster.execution)?);
    engine.set_recent_kills(cluster.recent_kills.iter().copied());
    engine.set_recent_kills_by_user(cluster.recent_kills_by_user.iter().copied());
    engine.set_groups(cluster.groups.clone());
    engine.set_scheduler_details(cluster.scheduler_details.clone());
    let mut ids = Vec::new();
    for JobSnapshot { facts, state, history } in jobs {
        let id = facts.id;
        ids.push(id);
        engine.handle_job(now, facts);
        engine.handle_state(now, id, state);
        if history.running_since.is_none() {
            engine.handle_prolog(now, id);
        }
        engine.expect_history(id);
        engine.handle_history(now, id, History { warning: None, ..history });
    }
    let mut preview = Preview::default();
    while let Some(action) = engine.poll_action(now) {
        match action {
            Action::Survey(query) => {
                let mut limits = limits.clone();
                limits.dependencies.retain(|id, _| query.dependents.contains(id));
                engine.handle_survey(now, query.ticket, Ok((cluster.survey.clone(), limits)));
            }
            Action::Record(record) => {
                if let Event::Decision { waiter, victims, .. } = record.event {
                    preview.decisions.push((waiter, victims));
                }
            }
            _ => {}
        }
    }
    let is_limit = |name: &String| LIFTABLE.contains(&name.as_str());
    let limited = limits.dependencies.iter().filter(|(_, names)| names.iter().any(is_limit));
    let waiting: Vec<JobId> = engine.jobs_in_sched().chain(limited.map(|(&id, _)| id)).collect();
    preview.verdicts = waiting.into_iter().map(|id| (id, engine.why(now, id))).collect();
    preview.precedences =
        ids.iter().filter_map(|&id| Some((id, engine.precedence_of(id)?))).collect();
    Ok(preview)
}
