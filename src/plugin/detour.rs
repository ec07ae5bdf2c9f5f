// SPDX-License-Identifier: LGPL-3.0-only

//! The constraint that steers a job, and the marker that tells it from the job's own. No copy of
//! the job's own is kept, for an update may have changed them since. The same marker tells a time limit
//! that was cut.

use killbot_engine::model::idset::IdSet;
use killbot_engine::stored::{Entry, Versioned};
use serde_json::{Value, json};

pub const KEY: &str = "attributes.system.killbot-steering";
const CONSTRAINTS: &str = "attributes.system.constraints";
const DURATION: &str = "attributes.system.duration";

fn term(ranks: &Value) -> Value {
    json!({"not": [{"ranks": [ranks]}]})
}

/// The update that keeps a job with these constraints off some ranks.
pub fn add(own: Value, avoid: &IdSet) -> Value {
    let ranks = json!(avoid.to_string());
    let own = own.as_object().filter(|own| !own.is_empty()).map(|own| json!(own));
    let terms = Vec::from_iter(own.into_iter().chain([term(&ranks)]));
    json!({CONSTRAINTS: {"and": terms}, KEY: Versioned::new(json!({"avoid": ranks}))})
}

/// The constraints without the term that the marker names. None if they have no such term.
pub fn remove(constraints: &Value, marker: &Value) -> Option<Value> {
    let terms = constraints.as_object().filter(|it| it.len() == 1)?.get("and")?.as_array()?;
    let ours = term(marker.get("avoid")?);
    match &terms[..] {
        [only] if *only == ours => Some(json!({})),
        [own, last] if *last == ours => Some(own.clone()),
        _ => None,
    }
}

/// The update that gives a job its own constraints back.
pub fn restoring(own: &Value) -> Value {
    json!({CONSTRAINTS: own, KEY: Versioned::new(json!({}))})
}

/// The update that cuts a job's `own` time limit, which is 0 if it has none.
pub fn cut(own: f64, limit: f64) -> Value {
    json!({DURATION: limit, KEY: Versioned::new(json!({"limit": limit, "own-limit": own}))})
}

/// The job's own time limit, if it has the one that the marker names. Its owner may have written that
/// marker, so it is believed only where a longer limit is to the owner's loss.
pub fn uncut(limit: &Value, marker: &Value) -> Option<f64> {
    let (limit, own) = (limit.as_f64()?, marker.get("own-limit")?.as_f64()?);
    (marker["limit"].as_f64() == Some(limit) && limit > 0.0 && (own > limit || own == 0.0))
        .then_some(own)
}

/// The same by its eventlog, in which only a plugin can put the marker.
pub fn uncut_by(eventlog: &[Entry]) -> Option<f64> {
    let mut updates = eventlog.iter().filter(|it| it.name == "jobspec-update");
    let last = &updates.rfind(|it| it.context.get(DURATION).is_some())?.context;
    uncut(&last[DURATION], &last[KEY])
}

/// Two updates as one, with the marker of the second.
pub fn then(first: Option<Value>, mut second: Value) -> Value {
    for (key, value) in first.iter().filter_map(Value::as_object).flatten() {
        if second.get(key).is_none() {
            second[key] = value.clone();
        }
    }
    second
}

/// The update that gives a job its own time limit back.
pub fn restoring_limit(own: f64) -> Value {
    json!({DURATION: own, KEY: Versioned::new(json!({}))})
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_added_is_removed_and_nothing_else() {
        let other = json!({"and": [{"properties": ["big"]}, {"not": [{"ranks": ["7"]}]}]});
        for own in [json!({}), json!({"properties": ["batch"]}), other] {
            let update = add(own.clone(), &"0-1".parse().unwrap());
            assert_eq!(remove(&update[CONSTRAINTS], &update[KEY]), Some(own.clone()));
            assert_eq!(remove(&own, &update[KEY]), None);
            assert_eq!(remove(&update[CONSTRAINTS], &restoring(&own)[KEY]), None);
        }
    }

    #[test]
    fn a_cut_is_known_until_the_limit_is_changed() {
        let entry = |context| Entry { timestamp: 0.0, name: "jobspec-update".into(), context };
        for own in [0.0, 900.0] {
            assert_eq!(uncut_by(&[entry(cut(own, 60.0))]), Some(own));
            for later in [restoring_limit(own), json!({DURATION: 60})] {
                assert_eq!(uncut_by(&[entry(cut(own, 60.0)), entry(later)]), None);
            }
        }
        let marker = json!({"version": 1, "limit": 60, "own-limit": 900});
        assert_eq!([60, 120].map(|limit| uncut(&json!(limit), &marker)), [Some(900.0), None]);
        assert_eq!(uncut(&json!(60), &cut(30.0, 60.0)[KEY]), None);
    }

    #[test]
    fn a_marker_cannot_make_a_job_with_no_limit_look_short() {
        assert_eq!(uncut(&json!(0), &json!({"limit": 0, "own-limit": 1})), None);
    }

    #[test]
    fn one_detour_undoes_the_other() {
        let steered = then(Some(restoring_limit(9.0)), add(json!({}), &"0".parse().unwrap()));
        assert_eq!(steered[DURATION], 9.0);
        assert_eq!(remove(&steered[CONSTRAINTS], &steered[KEY]), Some(json!({})));
        let shortened = then(Some(restoring(&json!({}))), cut(9.0, 3.0));
        assert_eq!(shortened[CONSTRAINTS], json!({}));
        assert_eq!(uncut(&shortened[DURATION], &shortened[KEY]), Some(9.0));
    }

    #[test]
    fn the_form_of_version_1_is_read() {
        let constraints = json!({"and": [{"ranks": ["0-9"]}, {"not": [{"ranks": ["1,3"]}]}]});
        let marker = json!({"version": 1, "avoid": "1,3"});
        assert_eq!(remove(&constraints, &marker), Some(json!({"ranks": ["0-9"]})));
    }
}
