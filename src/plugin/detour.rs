// SPDX-License-Identifier: LGPL-3.0-only

//! The constraint that steers a job, and the marker that tells it from the job's own. No copy of
//! the job's own is kept, for an update may have changed them since.

use killbot_engine::model::idset::IdSet;
use killbot_engine::stored::Versioned;
use serde_json::{Value, json};

pub const KEY: &str = "attributes.system.killbot-steering";
const CONSTRAINTS: &str = "attributes.system.constraints";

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
    fn the_form_of_version_1_is_read() {
        let constraints = json!({"and": [{"ranks": ["0-9"]}, {"not": [{"ranks": ["1,3"]}]}]});
        let marker = json!({"version": 1, "avoid": "1,3"});
        assert_eq!(remove(&constraints, &marker), Some(json!({"ranks": ["0-9"]})));
    }
}
