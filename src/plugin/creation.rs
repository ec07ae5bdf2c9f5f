// SPDX-License-Identifier: LGPL-3.0-only

//! What is done to a job's dependencies as Flux creates it, before any plugin acts on them.

use super::context::Context;
use super::followers::Followers;
use super::requeue::Arrivals;
use super::{decode, dependency, eventlog};
use crate::ffi::{Args, JobState};
use killbot_engine::JobId;
use serde_json::{Value, json};
use std::io;
use std::rc::Rc;

pub fn on_create(
    cx: &Rc<Context>,
    arrivals: &Arrivals,
    followers: &Followers,
    args: &Args,
) -> io::Result<()> {
    let mut dependencies = args.read(|job| decode::dependencies(job))?;
    // Most jobs end here.
    if dependencies.is_empty() && !arrivals.expects_any() {
        return Ok(());
    }
    let header = args.job()?;
    let id = JobId(header.id);
    let Some(user) = cx.user_of(id).filter(|_| header.state == JobState::New) else {
        return Ok(());
    };
    let mut is_changed = arrivals.meet(args, &mut dependencies)?;
    dependencies.iter_mut().for_each(|it| is_changed |= followers.take_over(user, it));
    is_changed |=
        dependencies.extract_if(.., |it| followers.has_started_long_ago(user, it)).count() > 0;
    if is_changed {
        let dependencies = Value::from(dependencies);
        args.replace_dependencies(&dependencies)?;
        // Only an event lasts through a restart.
        eventlog::update_once_accepted(cx, id, json!({dependency::KEY: dependencies}));
    }
    Ok(())
}
