//! Sets of ranks, cores or GPUs (RFC 22), kept as ranges so that size costs nothing.

use super::bounds::MAX_ID;
use super::{ParseError, quoted};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::str::FromStr;

/// Ascending, disjoint, inclusive ranges.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct IdSet(Vec<(u32, u32)>);

impl IdSet {
    fn from_ranges(mut ranges: Vec<(u32, u32)>) -> Self {
        ranges.sort_unstable();
        ranges.dedup_by(|next, kept| {
            let touches = next.0 <= kept.1.saturating_add(1);
            if touches {
                kept.1 = kept.1.max(next.1);
            }
            touches
        });
        Self(ranges)
    }

    pub fn ranges(&self) -> &[(u32, u32)] {
        &self.0
    }

    pub fn len(&self) -> u32 {
        self.0.iter().map(|(low, high)| high - low + 1).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, id: u32) -> bool {
        let at = self.0.partition_point(|range| range.1 < id);
        self.0.get(at).is_some_and(|range| range.0 <= id)
    }

    pub fn iter(&self) -> impl Iterator<Item = u32> + '_ {
        self.0.iter().flat_map(|&(low, high)| low..=high)
    }
}

/// Reads `7` or `3-9`.
pub(super) fn parse_range(text: &str) -> Option<(u64, u64)> {
    let number = |digits: &str| {
        digits.bytes().all(|b| b.is_ascii_digit()).then(|| digits.parse::<u64>().ok())?
    };
    let (low, high) = text.split_once('-').unwrap_or((text, text));
    let (low, high) = (number(low)?, number(high)?);
    (low <= high).then_some((low, high))
}

impl FromStr for IdSet {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let list = text.strip_prefix('[').and_then(|t| t.strip_suffix(']')).unwrap_or(text);
        if list.is_empty() {
            return Ok(Self::default());
        }
        let ranges = list.split(',').map(|item| match parse_range(item) {
            Some((low, high)) if high <= MAX_ID.into() => Ok((low as u32, high as u32)),
            Some(_) => Err(ParseError(format!("{} has an id above {MAX_ID}", quoted(text)))),
            None => Err(ParseError(format!("{} is not an idset", quoted(text)))),
        });
        ranges.collect::<Result<_, _>>().map(Self::from_ranges)
    }
}

impl FromIterator<u32> for IdSet {
    fn from_iter<I: IntoIterator<Item = u32>>(ids: I) -> Self {
        Self::from_ranges(ids.into_iter().map(|id| (id, id)).collect())
    }
}

impl<'a> FromIterator<&'a IdSet> for IdSet {
    fn from_iter<I: IntoIterator<Item = &'a IdSet>>(sets: I) -> Self {
        Self::from_ranges(sets.into_iter().flat_map(|set| &set.0).copied().collect())
    }
}

impl fmt::Display for IdSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, (low, high)) in self.0.iter().enumerate() {
            write!(f, "{}{low}", if index == 0 { "" } else { "," })?;
            if high > low {
                write!(f, "-{high}")?;
            }
        }
        Ok(())
    }
}

impl TryFrom<String> for IdSet {
    type Error = ParseError;

    fn try_from(text: String) -> Result<Self, ParseError> {
        text.parse()
    }
}

impl From<IdSet> for String {
    fn from(set: IdSet) -> String {
        set.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_are_sorted_and_merged() {
        let set: IdSet = "[9,0-2,3,1,7]".parse().unwrap();
        assert_eq!(set.to_string(), "0-3,7,9");
        assert_eq!(set.len(), 6);
        assert!(set.contains(7) && !set.contains(8) && !set.contains(10));
        assert!("".parse::<IdSet>().unwrap().is_empty());
    }

    #[test]
    fn malformed_and_huge_sets_are_refused() {
        for text in ["a", "1-", "-1", "3-1", "1,,2", "[1", "+1", " 1"] {
            assert!(text.parse::<IdSet>().unwrap_err().0.contains("not an idset"), "{text}");
        }
        assert!("0-4000000000".parse::<IdSet>().unwrap_err().0.contains("above 1048575"));
    }
}
