//! Resource sets (RFC 20). Cores and GPUs of one node are interchangeable, so counts suffice.

use super::ParseError;
use super::bounds::MAX_ID;
use super::hostlist::Hostlist;
use super::idset::IdSet;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ops::{Add, AddAssign, Sub, SubAssign};

/// In lost work and in shares, a GPU counts as this many cores.
const GPU_WEIGHT: u64 = 8;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Amount {
    pub cores: u32,
    pub gpus: u32,
}

impl Amount {
    pub const ZERO: Self = Self::new(0, 0);

    #[inline]
    pub const fn new(cores: u32, gpus: u32) -> Self {
        Self { cores, gpus }
    }

    #[inline]
    pub fn covers(self, other: Self) -> bool {
        self.cores >= other.cores && self.gpus >= other.gpus
    }

    /// Its cores and weighted GPUs.
    #[inline]
    pub fn weight(self) -> u64 {
        u64::from(self.cores) + GPU_WEIGHT * u64::from(self.gpus)
    }

    /// How many times `unit` fits into this.
    #[inline]
    pub fn holds(self, unit: Self) -> u32 {
        let times = |have: u32, need| have.checked_div(need).unwrap_or(u32::MAX);
        times(self.cores, unit.cores).min(times(self.gpus, unit.gpus))
    }

    #[inline]
    pub fn times(self, count: u32) -> Self {
        Self::new(self.cores.saturating_mul(count), self.gpus.saturating_mul(count))
    }

    #[inline]
    pub fn min(self, other: Self) -> Self {
        Self::new(self.cores.min(other.cores), self.gpus.min(other.gpus))
    }
}

impl Add for Amount {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        Self::new(self.cores.saturating_add(other.cores), self.gpus.saturating_add(other.gpus))
    }
}

/// What is left over, or still lacking: it stops at zero. An account must check first.
impl Sub for Amount {
    type Output = Self;

    #[inline]
    fn sub(self, other: Self) -> Self {
        Self::new(self.cores.saturating_sub(other.cores), self.gpus.saturating_sub(other.gpus))
    }
}

impl AddAssign for Amount {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl SubAssign for Amount {
    #[inline]
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}

/// Part or all of one node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeAmount {
    pub rank: u32,
    pub amount: Amount,
}

pub fn total(shares: &[NodeAmount]) -> Amount {
    shares.iter().fold(Amount::ZERO, |sum, share| sum + share.amount)
}

pub fn ranks(shares: &[NodeAmount]) -> impl Iterator<Item = usize> + '_ {
    shares.iter().map(|share| share.rank as usize)
}

/// The year 2200. Fluxion has a job with no time limit expire when its graph does, in 2262.
const END_OF_TIME: f64 = 7_258_118_400.0;

/// The `execution` object of an R.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Execution {
    #[serde(rename = "R_lite")]
    groups: Vec<Group>,
    nodelist: Vec<String>,
    pub properties: BTreeMap<String, IdSet>,
    expiration: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Group {
    rank: IdSet,
    children: Children,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Children {
    core: IdSet,
    gpu: IdSet,
}

impl Execution {
    /// One share for each rank, in rank order.
    pub fn shares(&self) -> Result<Vec<NodeAmount>, ParseError> {
        let ranks: u64 = self.groups.iter().map(|group| u64::from(group.rank.len())).sum();
        if ranks > u64::from(MAX_ID) + 1 {
            return Err(ParseError::new("R lists too many ranks"));
        }
        let mut shares = Vec::with_capacity(ranks as usize);
        for Group { rank, children } in &self.groups {
            let amount = Amount::new(children.core.len(), children.gpu.len());
            shares.extend(rank.iter().map(|rank| NodeAmount { rank, amount }));
        }
        shares.sort_unstable_by_key(|share| share.rank);
        if shares.windows(2).any(|pair| pair[0].rank == pair[1].rank) {
            return Err(ParseError::new("R lists a rank twice"));
        }
        Ok(shares)
    }

    /// The first `count` host names, in rank order.
    pub fn hosts(&self, count: usize) -> Result<Vec<String>, ParseError> {
        let mut hosts = Vec::with_capacity(count);
        for list in &self.nodelist {
            hosts.extend(list.parse::<Hostlist>()?.names().take(count - hosts.len()));
        }
        Ok(hosts)
    }

    /// When the time limit ends, if there is one.
    pub fn expiration(&self) -> Option<f64> {
        (self.expiration > 0.0 && self.expiration < END_OF_TIME).then_some(self.expiration)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    fn with_ranks(ranks: &[&str]) -> Value {
        let groups = ranks.iter().map(|rank| json!({"rank": rank, "children": {"core": "0"}}));
        json!({"R_lite": Value::from_iter(groups)})
    }

    #[test]
    fn groups_become_shares_in_rank_order() {
        let execution = Execution::deserialize(json!({
            "R_lite": [
                {"rank": "5", "children": {"core": "0,2", "gpu": "1"}},
                {"rank": "1-2", "children": {"core": "0-3"}},
            ],
            "nodelist": ["a", "n[1-4000000000]"],
            "expiration": 0,
        }))
        .unwrap();
        let share = |rank, cores, gpus| NodeAmount { rank, amount: Amount::new(cores, gpus) };
        assert_eq!(execution.shares().unwrap(), [share(1, 4, 0), share(2, 4, 0), share(5, 2, 1)]);
        assert_eq!(execution.hosts(3).unwrap(), ["a", "n1", "n2"]);
        assert_eq!(execution.expiration(), None);
    }

    #[test]
    fn fluxions_never_is_no_time_limit() {
        let read =
            |time: f64| Execution::deserialize(json!({"expiration": time})).unwrap().expiration();
        assert_eq!([1.8e9, 9_223_372_036.0].map(read), [Some(1.8e9), None]);
    }

    #[test]
    fn a_malformed_or_huge_r_is_refused() {
        let cases = [
            (with_ranks(&["0-2", "2"]), "twice"),
            (with_ranks(&["0-1048575", "0"]), "too many"),
            (with_ranks(&["0-4000000000"]), "above"),
            (with_ranks(&["x"]), "not an idset"),
            (json!({"R_lite": [{"rank": "0"}]}), "children"),
        ];
        for (r, cause) in cases {
            let error = match Execution::deserialize(&r) {
                Ok(execution) => execution.shares().unwrap_err().0,
                Err(error) => error.to_string(),
            };
            assert!(error.contains(cause), "{r}: {error}");
        }
    }
}
