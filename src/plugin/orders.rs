// SPDX-License-Identifier: LGPL-3.0-only

//! The operator's hand: `preempt` and `protect`. Each is marked on the job, and so outlasts a reload.

use super::context::Context;
use super::eventlog;
use killbot_engine::stored::Mark;
use killbot_engine::view::{JobIds, Orders, Page, Protection, Ruling};
use killbot_engine::{Eviction, JobId};

/// Bytes. Flux cuts a note at 1,023, and the rest of a warning needs room.
const LONGEST_REASON: usize = 256;

/// No order is taken while none would be carried out: it would lie in wait.
pub fn preempt(cx: &Context, by: u32, orders: &Orders) -> Result<Page<Ruling>, String> {
    let (now, shift) = (cx.now(), cx.clock.shift());
    let reason = orders.reason.as_deref().filter(|reason| !reason.trim().is_empty());
    if orders.deadline < 0.0 {
        return Err("the deadline is negative".into());
    } else if reason.is_some_and(|reason| reason.len() > LONGEST_REASON) {
        return Err(format!("the reason is longer than {LONGEST_REASON} bytes"));
    } else if reason.is_some_and(|reason| reason.contains(char::is_control)) {
        return Err("the reason must be one line of plain text".into());
    } else if cx.engine().is_paused() && !orders.dry_run {
        return Err(
            "preemption is paused, so no order is taken; run `flux killbot resume` first".into()
        );
    } else if !cx.engine().may_kill() && !orders.dry_run {
        return Err(
            "the plugin is in a dry run, so no order is taken; --dry-run shows what it would do"
                .into(),
        );
    }
    let (deadline, reason) = (orders.deadline + shift, reason.map(Into::into));
    let wanted = Eviction { by, deadline, force: orders.force, reason };
    let rule = |&job: &JobId| {
        let ruling = match orders.dry_run {
            true => cx.engine_mut().judge_eviction(now, job, wanted.clone()),
            false => cx.engine_mut().evict(now, job, wanted.clone()),
        };
        if let Ok(order) = &ruling
            && !orders.dry_run
        {
            eventlog::mark(
                cx,
                job,
                Mark::Ordered(Eviction { deadline: order.deadline - shift, ..order.clone() }),
            );
        }
        let standing = ruling.clone().ok().or_else(|| cx.engine().eviction_of(job));
        Ruling { job, deadline: standing.map(|it| it.deadline), refusal: ruling.err() }
    };
    Ok(Page { time: now, jobs: orders.ids.iter().map(rule).collect(), next: None })
}

pub fn unpreempt(cx: &Context, JobIds { mut ids }: JobIds) -> JobIds {
    ids.retain(|&id| cx.engine_mut().withdraw_eviction(cx.now(), id));
    JobIds { ids }
}

pub fn protect(
    cx: &Context,
    by: u32,
    Protection { id, protect, duration }: Protection,
) -> Result<(), String> {
    if duration.is_some_and(|duration| duration < 0.0) {
        return Err("the duration is negative".into());
    }
    let until = protect.then(|| cx.now() + duration.unwrap_or(f64::INFINITY));
    if !cx.engine_mut().protect(cx.now(), id, by, until) {
        return Err(format!("job {id} is not active, or has been ended already"));
    }
    let until = duration.map(|duration| cx.wall_time() + duration);
    eventlog::mark(
        cx,
        id,
        if protect { Mark::Protected { by, until } } else { Mark::Unprotected { by } },
    );
    Ok(())
}
