// SPDX-License-Identifier: LGPL-3.0-only

//! How far Fluxion looks into each queue. Its `params` repeats what was configured, so the
//! defaults and the caps are applied here.

use killbot_engine::Depths;
use serde_json::Value;
use std::collections::BTreeMap;
use std::sync::Arc;

const QUEUE_DEPTH: usize = 32;
const MAX_QUEUE_DEPTH: usize = 1_000_000;
const HYBRID_RESERVATION_DEPTH: usize = 64;
const MAX_RESERVATION_DEPTH: usize = 100_000;

/// Reads the queue manager's `params`, where each queue has its own values or the global ones.
pub fn by_queue(queueing: &Value) -> BTreeMap<Arc<str>, Depths> {
    let queues = queueing["params"].as_object().into_iter().flatten();
    let mut depths: BTreeMap<Arc<str>, _> =
        queues.filter_map(|(name, queue)| Some((name.as_str().into(), of_queue(queue)?))).collect();
    // Fluxion calls the anonymous queue "default".
    depths.extend(depths.get("default").map(|&depths| (Arc::default(), depths)));
    depths
}

fn of_queue(params: &Value) -> Option<Depths> {
    let of_queue = |key| number(&params["queue-params"], key);
    let of_policy = |key| number(&params["policy-params"], key);
    let queue = of_queue("queue-depth").unwrap_or(QUEUE_DEPTH);
    let queue = queue.min(of_queue("max-queue-depth").unwrap_or(MAX_QUEUE_DEPTH));
    let most = of_policy("max-reservation-depth").unwrap_or(MAX_RESERVATION_DEPTH);
    let reservations = match params["queue-policy"].as_str()? {
        "fcfs" => 0,
        "conservative" => most.min(MAX_RESERVATION_DEPTH),
        // A depth that reaches the maximum is not capped, but ignored.
        "hybrid" => of_policy("reservation-depth")
            .filter(|&depth| depth < most)
            .unwrap_or(HYBRID_RESERVATION_DEPTH),
        _ => 1,
    };
    Some(Depths { queue, reservations: reservations.min(queue) })
}

/// From a list like `a=1,b=2`, in which the last of a key counts.
fn number(list: &Value, key: &str) -> Option<usize> {
    let mut pairs = list.as_str()?.split(',').filter_map(|pair| pair.split_once('='));
    let (_, value) = pairs.rfind(|(name, _)| name.trim() == key)?;
    value.trim().parse().ok().filter(|&number| number > 0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn defaults_and_caps_are_fluxions() {
        let cases = [
            ("fcfs", "", "", (32, 0)),
            ("easy", "queue-depth=2, queue-depth = 100", "reservation-depth=9", (100, 1)),
            ("easy", "max-queue-depth=8", "", (8, 1)),
            ("easy", "queue-depth=100,max-queue-depth=50", "", (50, 1)),
            ("hybrid", "", "", (32, 32)),
            ("hybrid", "queue-depth=100", "", (100, 64)),
            ("hybrid", "", "reservation-depth=2", (32, 2)),
            ("hybrid", "queue-depth=100", "reservation-depth=4,max-reservation-depth=4", (100, 64)),
            ("conservative", "queue-depth=100", "reservation-depth=2", (100, 100)),
            ("conservative", "", "max-reservation-depth=5", (32, 5)),
        ];
        for (policy, of_queue_, of_policy, (queue, reservations)) in cases {
            let params = json!({"queue-policy": policy, "queue-params": of_queue_,
                                "policy-params": of_policy});
            assert_eq!(of_queue(&params), Some(Depths { queue, reservations }), "{params}");
        }
    }

    #[test]
    fn each_queue_has_its_own_and_the_default_one_is_also_anonymous() {
        let depths = by_queue(&json!({"params": {
            "queue-policy": "fcfs", "queue-params": "queue-depth=7", "policy-params": null,
            "default": {"queue-policy": "fcfs", "queue-params": "queue-depth=7"},
            "debug": {"queue-policy": "easy", "queue-params": "queue-depth=3"},
        }}));
        let depths = Vec::from_iter(depths.iter().map(|(name, depths)| (&**name, depths.queue)));
        assert_eq!(depths, [("", 7), ("debug", 3), ("default", 7)]);
    }
}
