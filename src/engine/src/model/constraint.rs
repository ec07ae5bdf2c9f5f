//! Which nodes a job may use (RFC 31).

use super::hostlist::Hostlist;
use super::idset::IdSet;
use super::limits::{MAX_DEPTH, MAX_HOSTS, MAX_TERMS};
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
