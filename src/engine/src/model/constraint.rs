//! Which nodes a job may use (RFC 31).

use super::bounds::{MAX_DEPTH, MAX_HOSTS, MAX_TERMS};
use super::hostlist::Hostlist;
use super::idset::IdSet;
use super::{ParseError, quoted};
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Constraint {
    /// Of nothing, this matches every node.
    All(Vec<Constraint>),
    Any(Vec<Constraint>),
    Not(Box<Constraint>),
    Property(String),
    Hosts(Hostlist),
    Ranks(IdSet),
}

impl Default for Constraint {
    fn default() -> Self {
        Self::All(Vec::new())
    }
}

impl Constraint {
    /// Its operators, ranges and host names, counted in time bounded by `most`. None if it has more.
    pub fn terms_within(&self, most: u64) -> Option<u64> {
        let left = most.checked_sub(1)?;
        let inner = match self {
            Self::All(terms) | Self::Any(terms) => {
                terms.iter().try_fold(0, |sum, term| Some(sum + term.terms_within(left - sum)?))?
            }
            Self::Not(term) => term.terms_within(left)?,
            Self::Property(name) => name.len() as u64 / 64,
            Self::Hosts(hosts) => hosts.count(),
            Self::Ranks(ranks) => ranks.ranges().len() as u64,
        };
        (inner <= left).then_some(inner + 1)
    }

    /// Reads `attributes.system.constraints`.
    pub fn parse(value: &Value) -> Result<Self, ParseError> {
        Parser::default().object(value, 0)
    }
}

/// Counts terms and hosts across the whole expression.
#[derive(Default)]
struct Parser {
    terms: usize,
    hosts: u64,
}

impl Parser {
    fn object(&mut self, value: &Value, depth: usize) -> Result<Constraint, ParseError> {
        if depth > MAX_DEPTH {
            return Err(ParseError(format!("constraints nest deeper than {MAX_DEPTH}")));
        }
        let object = value.as_object().ok_or(ParseError::new("a constraint is not an object"))?;
        let terms = object.iter().map(|(name, values)| self.operator(name, values, depth));
        terms.collect::<Result<_, _>>().map(Constraint::All)
    }

    fn operator(
        &mut self,
        name: &str,
        list: &Value,
        depth: usize,
    ) -> Result<Constraint, ParseError> {
        let values = list
            .as_array()
            .ok_or_else(|| ParseError(format!("constraint {} needs a list", quoted(name))))?;
        self.spend(1 + values.len())?;
        let combine: fn(Vec<Constraint>) -> Constraint = match name {
            "and" | "properties" => Constraint::All,
            // RFC 31 has an empty `or` match everything.
            "or" if values.is_empty() => Constraint::All,
            "or" | "hostlist" | "ranks" => Constraint::Any,
            "not" => |terms| Constraint::Not(Box::new(Constraint::All(terms))),
            _ => return Err(ParseError(format!("constraint {} is unknown", quoted(name)))),
        };
        let terms = values.iter().map(|value| match name {
            "and" | "or" | "not" => self.object(value, depth + 1),
            _ => self.leaf(name, value),
        });
        terms.collect::<Result<_, _>>().map(combine)
    }

    fn leaf(&mut self, name: &str, value: &Value) -> Result<Constraint, ParseError> {
        let text =
            value.as_str().ok_or_else(|| ParseError(format!("constraint {name} needs strings")))?;
        self.spend(text.matches(',').count())?;
        match (name, text.strip_prefix('^')) {
            ("ranks", _) => text.parse().map(Constraint::Ranks),
            ("hostlist", _) => {
                let hosts: Hostlist = text.parse()?;
                self.hosts = self.hosts.saturating_add(hosts.count());
                if self.hosts > MAX_HOSTS {
                    return Err(ParseError(format!("constraints name over {MAX_HOSTS} hosts")));
                }
                Ok(Constraint::Hosts(hosts))
            }
            (_, Some(absent)) => Ok(Constraint::Not(Box::new(Constraint::Property(absent.into())))),
            (_, None) => Ok(Constraint::Property(text.into())),
        }
    }

    fn spend(&mut self, terms: usize) -> Result<(), ParseError> {
        self.terms += terms;
        if self.terms > MAX_TERMS {
            return Err(ParseError(format!("constraints have over {MAX_TERMS} terms")));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::bounds::MAX_ID;
    use serde_json::json;

    #[test]
    fn terms_are_counted_only_up_to_a_bound() {
        let value = json!({"not": [{"hostlist": ["n[1-100]"]}]});
        let constraint = Constraint::parse(&value).unwrap();
        let terms = constraint.terms_within(u64::MAX).unwrap();
        assert!((102..110).contains(&terms), "{terms}");
        assert_eq!(constraint.terms_within(terms), Some(terms));
        assert_eq!(constraint.terms_within(terms - 1), None);
    }

    fn nested(depth: usize) -> Value {
        (0..depth).fold(json!({}), |inner, _| json!({"not": [inner]}))
    }

    #[test]
    fn a_constraint_is_read_up_to_each_limit_and_no_further() {
        let ranks = |last: u32| json!({"ranks": [format!("0-{last}")]});
        let hosts = |count: u64| json!({"hostlist": ["login", format!("n[2-{count}]")]});
        let properties = |terms: usize| json!({"properties": vec!["p"; terms - 1]});
        let ranges = |terms: usize| json!({"ranks": [vec!["7"; terms - 1].join(",")]});
        let cases = [
            (ranks(MAX_ID), ranks(MAX_ID + 1), "above"),
            (hosts(MAX_HOSTS), hosts(MAX_HOSTS + 1), "hosts"),
            (properties(MAX_TERMS), properties(MAX_TERMS + 1), "terms"),
            (ranges(MAX_TERMS), ranges(MAX_TERMS + 1), "terms"),
            (nested(MAX_DEPTH), nested(MAX_DEPTH + 1), "deeper"),
        ];
        for (within, past, cause) in cases {
            assert!(Constraint::parse(&within).is_ok(), "{cause}");
            assert!(Constraint::parse(&past).unwrap_err().0.contains(cause), "{cause}");
        }
    }

    /// No machine could expand the last two, so their refusal shows that none is expanded.
    #[test]
    fn huge_ranges_are_refused_unexpanded() {
        let cases = [
            (json!({"ranks": ["0-4000000000"]}), "above"),
            (json!({"ranks": [format!("0-{}", u64::MAX)]}), "above"),
            (json!({"hostlist": [format!("n[0-{0},0-{0}]", u64::MAX)]}), "hosts"),
        ];
        for (constraint, cause) in cases {
            assert!(Constraint::parse(&constraint).unwrap_err().0.contains(cause), "{constraint}");
        }
    }

    #[test]
    fn a_malformed_constraint_is_named() {
        let cases = [
            (json!([]), "not an object"),
            (json!({"and": [1]}), "not an object"),
            (json!({"xor": []}), "\"xor\" is unknown"),
            (json!({"ranks": "0"}), "needs a list"),
            (json!({"ranks": [0]}), "needs strings"),
            (json!({"ranks": ["a"]}), "not an idset"),
            (json!({"hostlist": ["n["]}), "not a hostlist"),
        ];
        for (constraint, cause) in cases {
            assert!(Constraint::parse(&constraint).unwrap_err().0.contains(cause), "{constraint}");
        }
    }
}
