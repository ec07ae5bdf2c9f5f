// SPDX-License-Identifier: LGPL-3.0-only

//! Slurm's lists of resources: TRES, and the older GRES.

use anyhow::{Result, bail};

use super::foreign::FROM_SLURM;
use crate::trace::values::count;

/// A resource's name in sacct, and its number in Slurm's database.
#[derive(Clone, Copy)]
pub struct Resource(&'static str, Option<&'static str>);

pub const CPU: Resource = Resource("cpu", Some("1"));
pub const NODE: Resource = Resource("node", Some("4"));
pub const GPU: Resource = Resource("gres/gpu", None);
/// From here on each site numbers its own resources: GPUs, licences and burst buffers.
const FIRST_OF_SITE: u32 = 1001;

fn items(list: &str) -> impl Iterator<Item = (&str, &str)> {
    list.split(',').filter_map(|item| item.split_once('=')).map(|(key, it)| (key.trim(), it.trim()))
}

/// One count from a list such as `cpu=12,node=1,gres/gpu=2,gres/gpu:a100=2` or `1=12,4=1`.
pub fn amount(list: &str, Resource(name, number): Resource) -> Result<u32> {
    let mut typed = 0u32;
    for (key, value) in items(list) {
        let (key, kind) = key.split_once(':').unwrap_or((key, ""));
        if key.eq_ignore_ascii_case(name) || Some(key) == number {
            let value = count(value)?;
            if kind.is_empty() {
                return Ok(value);
            }
            typed = typed.saturating_add(value);
        }
    }
    Ok(typed)
}

/// Fails if the list has a resource that may or may not be GPUs.
pub fn check_numbers(list: &str) -> Result<()> {
    let is_of_site = |key: &str| key.parse().is_ok_and(|number: u32| number >= FIRST_OF_SITE);
    if let Some((key, _)) = items(list).find(|&(key, value)| is_of_site(key) && value != "0") {
        bail!(
            "only the site's tres_table says whether resource {key} is GPUs: write its name in place of the number, as in gres/gpu=2, or {FROM_SLURM}"
        );
    }
    Ok(())
}

/// The GPUs in a list such as `gpu:2`, `gres/gpu:tesla:2(IDX:0-1)` or `gpu`.
pub fn gres_gpus(list: &str) -> Result<u32> {
    let list = list.to_ascii_lowercase();
    let items = list.split(',').map(|item| item.split('(').next().unwrap_or_default());
    let mut gpus =
        items.filter(|item| item.split([':', '/', '=']).any(|part| part.trim() == "gpu"));
    gpus.try_fold(0u32, |sum, item| {
        let last = item.rsplit([':', '=']).next().unwrap_or_default();
        let gpus = if last.bytes().all(|byte| byte.is_ascii_digit()) { count(last)? } else { 1 };
        Ok(sum.saturating_add(gpus))
    })
}

/// The GPUs in all of a job that asked for such a list, which is for each node unless it says so.
pub fn requested_gpus(list: &str, nodes: Option<u32>) -> Result<u32> {
    let times = if list.starts_with("PER_JOB:") { 1 } else { nodes.unwrap_or(1) };
    Ok(gres_gpus(list)?.saturating_mul(times))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gpus_are_counted_once_whether_typed_or_not() {
        assert_eq!(amount("cpu=8,gres/gpu:a100=2,gres/gpu=2", GPU).unwrap(), 2);
        assert_eq!(amount("gres/gpu:a100=2,gres/gpu:v100=1,gres/gpumem=9", GPU).unwrap(), 3);
        for (list, gpus) in [("gpu:tesla:2,mic:4", 2), ("gpu", 1), ("gres/gpu:a:3(IDX:0,2-3)", 3)] {
            assert_eq!(gres_gpus(list).unwrap(), gpus, "{list}");
        }
    }
}
