// SPDX-License-Identifier: LGPL-3.0-only

//! A PBS job's nodes, cores and GPUs: what it was given or, failing that, what it asked for.

use std::collections::HashSet;

use anyhow::{Context, Result};

use crate::trace::formats::pairs::Pairs;
use crate::trace::values::count;

/// Zero is unknown.
#[derive(Clone, Copy, Default)]
pub struct Size {
    pub nodes: u32,
    pub cores: u32,
    pub gpus: u32,
}

pub fn of(pairs: &Pairs) -> Result<Size> {
    let total = |key| anyhow::Ok(pairs.count(key)?.unwrap_or(0));
    let request = || {
        let select = pairs.value("Resource_List.select", chunks)?;
        let nodes = || pairs.value("Resource_List.nodes", chunks);
        anyhow::Ok(select.map_or_else(nodes, |size| Ok(Some(size)))?.unwrap_or_default())
    };
    let (hosts, slots) = pairs.value("exec_host", places)?.unwrap_or_default();
    // A queue's default puts `ncpus` on Torque's jobs too, where it means nothing beside `ppn`.
    // Without `ppn` it gives a job that many cores, of which `exec_host` shows one.
    let has_ppn = pairs.text("Resource_List.nodes").is_some_and(|nodes| nodes.contains("ppn="));
    let ncpus = || if has_ppn { Ok(0) } else { total("Resource_List.ncpus") };
    Ok(Size {
        // `nodect` counts chunks, of which a node may have several.
        nodes: first_known(&[
            &|| Ok(hosts),
            &|| total("unique_node_count"),
            &|| total("Resource_List.nodect"),
            &|| Ok(request()?.nodes),
        ])?,
        cores: first_known(&[&|| Ok(slots), &|| total("total_execution_slots"), &|| {
            Ok(request()?.cores.saturating_add(total("Resource_List.procs")?))
        }])?
        .max(ncpus().or_else(|error| if slots > 0 { Ok(0) } else { Err(error) })?),
        gpus: first_known(&[
            &|| Ok(pairs.value("exec_gpus", places)?.unwrap_or_default().1),
            &|| Ok(pairs.value("exec_vnode", chunks)?.unwrap_or_default().gpus),
            &|| total("Resource_List.ngpus"),
            &|| Ok(request()?.gpus),
            &|| total("Resource_List.gpus"),
        ])?,
    })
}

/// A source is read only if those before it have no answer.
fn first_known(sources: &[&dyn Fn() -> Result<u32>]) -> Result<u32> {
    sources.iter().map(|source| source()).find(|count| !matches!(count, Ok(0))).unwrap_or(Ok(0))
}

/// The hosts, and the cores or GPUs, in PBS's `a/0*16+b/0*16` or Torque's `a/0+a/1` and `a/0-3,8`.
fn places(list: &str) -> Result<(u32, u32)> {
    let (mut hosts, mut total) = (HashSet::new(), 0u32);
    for place in list.split('+') {
        let (place, times) = place.split_once('*').unwrap_or((place, "1"));
        let (host, indices) = place.split_once('/').unwrap_or((place, "0"));
        hosts.insert(host);
        for range in indices.split(',') {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let span = count(last)?.checked_sub(count(first)?).context("a range runs backwards")?;
            total = total.saturating_add(span.saturating_add(1).saturating_mul(count(times)?));
        }
    }
    Ok((hosts.len() as u32, total))
}

/// The sum of PBS's `2:ncpus=8:ngpus=1+1:ncpus=4`, Torque's `2:ppn=8:gpus=1+a:ppn=4`, or the
/// `(a:ncpus=8:ngpus=1)+(b:ncpus=8)` of `exec_vnode`.
fn chunks(list: &str) -> Result<Size> {
    let mut size = Size::default();
    // What follows `#` is for the whole job, as in `#excl`.
    for chunk in list.split('#').next().unwrap_or_default().split('+') {
        let parts = || chunk.trim_matches(['(', ')']).split(':');
        let times = parts().next().and_then(|first| first.parse().ok()).unwrap_or(1u32);
        let each = |names: [&str; 2]| {
            let pair = parts().filter_map(|it| it.split_once('=')).find(|it| names.contains(&it.0));
            anyhow::Ok(pair.map(|it| count(it.1)).transpose()?.unwrap_or(0).saturating_mul(times))
        };
        size.nodes = size.nodes.saturating_add(times);
        size.cores = size.cores.saturating_add(each(["ncpus", "ppn"])?);
        size.gpus = size.gpus.saturating_add(each(["ngpus", "gpus"])?);
    }
    Ok(size)
}
