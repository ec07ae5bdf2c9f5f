// SPDX-License-Identifier: LGPL-3.0-only
//! The settings of one queue, and of one bank.

use super::values::{finite, integer, patience, percent};
use crate::model::attributes::{self, MAX_REQUEUES};
use crate::model::{ParseError, duration, quoted};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::fmt;

/// A queue or a bank, by its name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Group {
    Queue(String),
    Bank(String),
}

impl Group {
    pub fn kind_and_name(&self) -> (&'static str, &str) {
        match self {
            Self::Queue(name) => ("queue", name),
            Self::Bank(name) => ("bank", name),
        }
    }
}

impl fmt::Display for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kind, name) = self.kind_and_name();
        write!(f, "{kind} {}", quoted(name))
    }
}

/// A table of settings that has a name.
pub(super) trait Policy: Default {
    fn set(&mut self, key: &str, value: &Value) -> Result<(), ParseError>;
}

/// What is unset is as for the whole instance.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct QueuePolicy {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preemptible_after: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_preemptible_after: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tier: Option<i32>,
    /// In percent of the instance.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub share: Option<f64>,

    // For its jobs while they wait.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kill_after: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none", with = "patience")]
    pub patience: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_patience: Option<f64>,

    // For its jobs as victims.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grace: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signal: Option<u8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requeue: Option<u32>,
}

impl QueuePolicy {
    /// With a parent's settings for those that it lacks. The parent's share is drawn on, not copied.
    pub(super) fn or(self, parent: Self) -> Self {
        Self {
            preemptible_after: self.preemptible_after.or(parent.preemptible_after),
            max_preemptible_after: self.max_preemptible_after.or(parent.max_preemptible_after),
            tier: self.tier.or(parent.tier),
            share: self.share,
            kill_after: self.kill_after.or(parent.kill_after),
            patience: self.patience.or(parent.patience),
            max_patience: self.max_patience.or(parent.max_patience),
            grace: self.grace.or(parent.grace),
            signal: self.signal.or(parent.signal),
            requeue: self.requeue.or(parent.requeue),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct BankPolicy {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tier: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub share: Option<f64>,
}

fn tier(value: &Value) -> Result<i32, ParseError> {
    integer(value, i32::MIN..=i32::MAX)
}

impl Policy for QueuePolicy {
    fn set(&mut self, key: &str, value: &Value) -> Result<(), ParseError> {
        let class = || duration::from_json(value).map(|it| it.is_finite().then_some(it));
        match key {
            "preemptible-after" => self.preemptible_after = class()?,
            "max-preemptible-after" => self.max_preemptible_after = class()?,
            "tier" => self.tier = Some(tier(value)?),
            "share" => self.share = Some(percent(value)?),
            "kill-after" => self.kill_after = Some(finite(value)?),
            "patience" => self.patience = Some(patience::read(value)?),
            "max-patience" => self.max_patience = Some(finite(value)?),
            "grace" => self.grace = Some(finite(value)?),
            "signal" => self.signal = attributes::signal_or_none(value)?,
            "requeue" => self.requeue = Some(integer(value, 0..=MAX_REQUEUES as u32)?),
            _ => return Err(ParseError::new("unknown setting")),
        }
        Ok(())
    }
}

impl Policy for BankPolicy {
    fn set(&mut self, key: &str, value: &Value) -> Result<(), ParseError> {
        match key {
            "tier" => tier(value).map(|tier| self.tier = Some(tier)),
            "share" => percent(value).map(|share| self.share = Some(share)),
            _ => Err(ParseError::new("unknown setting")),
        }
    }
}
