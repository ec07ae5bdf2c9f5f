// SPDX-License-Identifier: LGPL-3.0-only

//! An LSF job's hosts and slots, and the GPUs that its resource requirements reserve on them.

use std::collections::HashSet;

use anyhow::Result;

use crate::trace::values;

/// LSF 10's own resource, and those that came before it.
const RESOURCES: [&str; 6] =
    ["ngpus_physical", "ngpus_excl_p", "ngpus_excl_t", "ngpus_shared", "ngpus", "gpu"];

/// The number of slots that a job had on a host. A host may stand more than once.
pub type Slots<'a> = (u32, &'a str);

/// Of `rusage[ngpus_physical=2.00/task]`, or of a compound `2*{...} + 8*{...}`, whose terms take
/// the job's slots in order.
pub fn reserved_gpus(requirement: &str, slots: &[Slots]) -> Result<u32> {
    let (mut gpus, mut first) = (0u32, 0u32);
    for term in requirement.split('}') {
        let number = term.split_once("*{").map(|it| it.0.trim_matches([' ', '+', '{']));
        let end = first.saturating_add(number.and_then(|it| it.parse().ok()).unwrap_or(u32::MAX));
        let usage = term.split_once("rusage[").and_then(|it| it.1.split([']', '|']).next());
        let mut pairs =
            usage.unwrap_or_default().split([':', ',']).filter_map(|it| it.split_once('='));
        if let Some((_, amount)) = pairs.find(|it| RESOURCES.contains(&it.0.trim())) {
            gpus = gpus.saturating_add(in_all(amount.trim(), &part(slots, first, end))?);
        }
        first = end;
    }
    Ok(gpus)
}

/// Of the `num=2:mode=shared` of `bsub -gpu`.
pub fn requested_gpus(option: &str, slots: &[Slots]) -> Result<u32> {
    let amount = option.split(':').find_map(|it| it.strip_prefix("num="));
    amount.map_or(Ok(0), |amount| in_all(amount, slots))
}

/// An amount is for each host, unless it says otherwise.
fn in_all(amount: &str, slots: &[Slots]) -> Result<u32> {
    let (number, unit) = amount.split_once('/').unwrap_or((amount, "host"));
    let times = match unit {
        "task" => total(slots),
        "job" => 1,
        _ => hosts(slots),
    };
    Ok((values::number(number)? * f64::from(times)).ceil() as u32)
}

/// The slots numbered from `first` up to `end`.
fn part<'a>(slots: &[Slots<'a>], first: u32, end: u32) -> Vec<Slots<'a>> {
    let mut next = 0u32;
    let within = slots.iter().map(|&(count, host)| {
        let from = next;
        next = next.saturating_add(count);
        (next.min(end).saturating_sub(from.max(first)), host)
    });
    within.filter(|it| it.0 > 0).collect()
}

pub fn total(slots: &[Slots]) -> u32 {
    slots.iter().map(|it| it.0).fold(0, u32::saturating_add)
}

pub fn hosts(slots: &[Slots]) -> u32 {
    slots.iter().map(|it| it.1).collect::<HashSet<_>>().len() as u32
}
