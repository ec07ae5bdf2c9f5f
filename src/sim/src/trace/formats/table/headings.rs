// SPDX-License-Identifier: LGPL-3.0-only

//! One spelling for the many ways in which tables head a column.

/// A resource, and the words for it.
const RESOURCES: [(&str, &[&str]); 5] = [
    ("nodes", &["nodes"]),
    ("cpus", &["cpus", "cores", "processors", "procs"]),
    ("gpus", &["gpus"]),
    ("tres", &["tres"]),
    ("gres", &["gres"]),
];
/// Longer words come before their beginnings.
const QUALIFIERS: [(&str, &[&str]); 4] = [
    ("alloc", &["allocated", "allocation", "alloc", "granted", "assigned"]),
    ("req", &["requested", "request", "required", "req"]),
    ("used", &["used"]),
    ("pernode", &["pernode"]),
];

/// Drops case, punctuation and a width such as the `%30` of `sacct -o JobName%30`.
pub fn normalize(heading: &str) -> String {
    let name = heading.split('%').next().unwrap_or_default();
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// A size's normalized heading as a qualifier and a resource: `numcoresalloc` is `alloccpus`, and
/// `nodecount` is `nnodes`.
pub fn of_size(name: &str) -> Option<String> {
    let qualified = QUALIFIERS.iter().find_map(|&(qualifier, words)| {
        let word = words.iter().find(|word| name.contains(**word))?;
        Some((qualifier, name.replacen(word, "", 1)))
    });
    let (qualifier, rest) = qualified.unwrap_or(("", name.into()));
    let prefixed = ["numberof", "num", "n"].iter().filter_map(|it| rest.strip_prefix(it));
    let suffixed = ["num", "count", "cnt"].iter().filter_map(|it| rest.strip_suffix(it));
    let counted = Vec::from_iter(prefixed.chain(suffixed));
    RESOURCES.iter().find_map(|&(resource, words)| {
        let is_plural = |it: &str| words.contains(&it);
        let is_singular = |it: &str| is_plural(&format!("{it}s"));
        if counted.iter().any(|it| is_plural(it) || is_singular(it)) {
            return Some(format!(
                "{}{resource}",
                if qualifier.is_empty() { "n" } else { qualifier }
            ));
        }
        // Not every singular is a count: `AllocNode` is a host, and `TotalCPU` and `cpu_used` are times.
        let may_be_singular = resource != "nodes" && !matches!(qualifier, "" | "used");
        let is_count =
            is_plural(rest.trim_start_matches("total")) || may_be_singular && is_singular(&rest);
        is_count.then(|| format!("{qualifier}{resource}"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_have_one_spelling_and_nothing_else_is_taken_for_one() {
        let spelt = |heading| of_size(&normalize(heading));
        for (heading, spelling) in [
            ("num_cores_alloc", "alloccpus"),
            ("Allocated CPUs", "alloccpus"),
            ("NODES_REQUESTED", "reqnodes"),
            ("gpu_req", "reqgpus"),
            ("NodeCnt", "nnodes"),
            ("total_cpus", "cpus"),
            ("gpus_per_node", "pernodegpus"),
        ] {
            assert_eq!(spelt(heading).as_deref(), Some(spelling));
        }
        for heading in
            ["TotalCPU", "AllocNode", "cpu_used", "node", "ReqCPUFreq", "NodeList", "gpu"]
        {
            assert_eq!(spelt(heading), None, "{heading}");
        }
    }
}
