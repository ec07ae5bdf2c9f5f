//! What a waiting job asks for (RFC 14 and 25).

use super::bounds::{MAX_COUNT, MAX_DEPTH};
use super::constraint::Constraint;
use super::resources::Amount;
use super::{ParseError, quoted, shown};
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Shape {
    /// Slots anywhere, each within one node.
    Slots { count: u32, each: Amount },
    /// Distinct nodes with at least `each` free; empty ones if `exclusive`.
    Nodes { count: u32, each: Amount, exclusive: bool },
}

impl Shape {
    /// The least that any job takes.
    pub const ONE_CORE: Self = Self::Slots { count: 1, each: Amount::new(1, 0) };

    pub fn count(self) -> u32 {
        let (Self::Slots { count, .. } | Self::Nodes { count, .. }) = self;
        count
    }

    pub fn each(self) -> Amount {
        let (Self::Slots { each, .. } | Self::Nodes { each, .. }) = self;
        each
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Request {
    /// The least that starts the job.
    pub shape: Shape,
    /// A count is a range, so the scheduler may give more than `shape`.
    pub elastic: bool,
    pub constraint: Constraint,
}

impl Request {
    /// A fixed request for any nodes.
    pub fn new(shape: Shape) -> Self {
        Self { shape, elastic: false, constraint: Constraint::default() }
    }

    /// Reads a jobspec's `resources` and `attributes.system.constraints`.
    pub fn parse(resources: &Value, constraints: Option<&Value>) -> Result<Self, ParseError> {
        let mut walk = Walk::default();
        walk.descend(resources, 0)?;
        let constraint = constraints.filter(|value| !value.is_null()).map(Constraint::parse);
        let shape = walk.shape()?;
        let Amount { cores, gpus } = shape.each();
        product(Some(shape.count()), cores.max(gpus))?;
        Ok(Self {
            shape,
            elastic: walk.elastic,
            constraint: constraint.transpose()?.unwrap_or_default(),
        })
    }
}

/// What has been met on the way from the top of `resources` to its cores and GPUs.
#[derive(Default)]
struct Walk {
    nodes: Option<u32>,
    /// Slots on each node, or in all if no node is named.
    slots: Option<u32>,
    each: Amount,
    exclusive: bool,
    elastic: bool,
}

impl Walk {
    fn descend(&mut self, list: &Value, depth: usize) -> Result<(), ParseError> {
        if depth > MAX_DEPTH {
            return Err(ParseError(format!("resources nest deeper than {MAX_DEPTH}")));
        }
        let vertices = list.as_array().ok_or(ParseError::new("resources are not a list"))?;
        for vertex in vertices {
            let kind = vertex["type"].as_str().ok_or(ParseError::new("a resource has no type"))?;
            let count = self.least_count(&vertex["count"])?;
            let children = vertex.get("with");
            if vertex.get("id").is_some() {
                return Err(ParseError::new("it asks for resources by id"));
            }
            match kind {
                "core" | "gpu" if children.is_some() => {
                    return Err(ParseError(format!("it asks for parts of a {kind}")));
                }
                "core" => self.each.cores = bounded(u64::from(self.each.cores + count))?,
                "gpu" => self.each.gpus = bounded(u64::from(self.each.gpus + count))?,
                "node" | "slot" if vertices.len() > 1 => {
                    return Err(ParseError::new("it asks for several kinds of node or slot"));
                }
                "node" if self.nodes.is_some() => {
                    return Err(ParseError::new("it asks for nodes within nodes"));
                }
                "node" => {
                    // Whatever lies within a slot is exclusive unless it says otherwise.
                    let outer = self.slots.take();
                    self.exclusive |= vertex["exclusive"].as_bool().unwrap_or(outer.is_some());
                    self.nodes = Some(product(outer, count)?);
                }
                "slot" => {
                    self.exclusive |= vertex["exclusive"] == true;
                    self.slots = Some(product(self.slots, count)?);
                }
                _ => {
                    let kind = quoted(kind);
                    return Err(ParseError(format!("it asks for {kind}, which R does not show")));
                }
            }
            if let Some(children) = children {
                self.descend(children, depth + 1)?;
            }
        }
        Ok(())
    }

    /// The minimum of an integer, a range object, an idset or an RFC 45 range.
    fn least_count(&mut self, count: &Value) -> Result<u32, ParseError> {
        let least = match count {
            Value::Object(range) => {
                self.elastic |= range.get("max") != range.get("min");
                range.get("min").and_then(Value::as_u64)
            }
            Value::String(text) => {
                let text = text.trim_start_matches('[').trim_end_matches(']');
                let digits = text.bytes().take_while(u8::is_ascii_digit).count();
                self.elastic |= digits < text.len();
                let well_formed = text.bytes().all(|b| b"0123456789-+:*^,".contains(&b));
                text[..digits].parse().ok().filter(|_| well_formed)
            }
            other => other.as_u64(),
        };
        match least {
            Some(least @ 1..) => bounded(least),
            _ => Err(ParseError(format!("{} is not a count", shown(count)))),
        }
    }

    fn shape(&self) -> Result<Shape, ParseError> {
        let (slots, each) = (self.slots.unwrap_or(1), self.each);
        Ok(match self.nodes {
            Some(count) if each == Amount::ZERO => {
                Shape::Nodes { count, each: Amount::new(1, 0), exclusive: true }
            }
            Some(count) => Shape::Nodes {
                count,
                each: Amount::new(
                    product(Some(slots), each.cores)?,
                    product(Some(slots), each.gpus)?,
                ),
                exclusive: self.exclusive,
            },
            None if each == Amount::ZERO => {
                return Err(ParseError::new("it asks for no node, core or GPU"));
            }
            // Flux's own schedulers give each exclusive slot a node.
            None if self.exclusive => Shape::Nodes { count: slots, each, exclusive: true },
            None => Shape::Slots { count: slots, each },
        })
    }
}

fn product(outer: Option<u32>, count: u32) -> Result<u32, ParseError> {
    bounded(u64::from(outer.unwrap_or(1)) * u64::from(count))
}

fn bounded(count: u64) -> Result<u32, ParseError> {
    let fits = u32::try_from(count).ok().filter(|&count| count <= MAX_COUNT);
    fits.ok_or_else(|| ParseError(format!("a count is above {MAX_COUNT}")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn slot(count: Value) -> Value {
        json!({"type": "slot", "count": count, "with": [{"type": "core", "count": 2}]})
    }

    #[test]
    fn the_minimum_of_a_range_starts_the_job() {
        for count in [json!({"min": 3}), json!("3-9:2"), json!("[3+]"), json!("3,5,8")] {
            let request = Request::parse(&json!([slot(count)]), None).unwrap();
            assert_eq!(request.shape, Shape::Slots { count: 3, each: Amount::new(2, 0) });
            assert!(request.elastic);
        }
        for count in [json!(3), json!("3"), json!({"min": 3, "max": 3})] {
            assert!(!Request::parse(&json!([slot(count)]), None).unwrap().elastic);
        }
    }

    #[test]
    fn nodes_without_cores_or_within_a_slot_are_whole() {
        let bare = json!([{"type": "node", "count": 6}]);
        let within = json!([{"type": "slot", "count": 3, "with": [
            {"type": "node", "count": 2, "with": [{"type": "core", "count": 1}]}]}]);
        for resources in [bare, within] {
            let whole = Shape::Nodes { count: 6, each: Amount::new(1, 0), exclusive: true };
            assert_eq!(Request::parse(&resources, None).unwrap().shape, whole);
        }
    }

    #[test]
    fn what_r_cannot_express_or_exceeds_a_limit_is_named() {
        let nested = |inner| json!({"type": "slot", "count": 1, "with": [inner]});
        let deep = (0..20).fold(slot(json!(1)), |inner, _| nested(inner));
        let cases = [
            (json!([nested(json!({"type": "memory", "count": 4}))]), "\"memory\""),
            (json!([{"type": "xor_slot", "count": 1}]), "\"xor_slot\""),
            (json!([slot(json!(1)), slot(json!(2))]), "several kinds"),
            (json!([slot(json!(0))]), "not a count"),
            (json!([slot(json!("2x"))]), "not a count"),
            (json!([slot(json!(1u64 << 40))]), "above"),
            (json!([{"type": "node", "count": 1, "with": [slot(json!(MAX_COUNT))]}]), "above"),
            (json!([slot(json!(MAX_COUNT))]), "above"),
            (json!([deep]), "deeper"),
            (json!([]), "no node"),
        ];
        for (resources, cause) in cases {
            let error = Request::parse(&resources, None).unwrap_err();
            assert!(error.0.contains(cause), "{error}");
        }
    }
}
