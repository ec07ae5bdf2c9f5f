//! The policies that a trace can be replayed under.

use std::str::FromStr;

use killbot_engine::search::{Cheapest, Chooser};
use killbot_engine::settings::Handler;

use crate::peers::{Kubernetes, Kueue, Slurm};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy {
    /// No preemption.
    None,
    Minkill,
    Overkill,
    Onekill,
    Slurm,
    SlurmYoungest,
    Kueue,
    Kubernetes,
}

impl Policy {
    pub const ALL: [Self; 8] = [
        Self::None,
        Self::Minkill,
        Self::Overkill,
        Self::Onekill,
        Self::Slurm,
        Self::SlurmYoungest,
        Self::Kueue,
        Self::Kubernetes,
    ];

    /// Its name in options and JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Minkill => "minkill",
            Self::Overkill => "overkill",
            Self::Onekill => "onekill",
            Self::Slurm => "slurm",
            Self::SlurmYoungest => "slurm-youngest",
            Self::Kueue => "kueue",
            Self::Kubernetes => "kubernetes",
        }
    }

    /// Whether it imitates another scheduler's choice of victims.
    pub fn is_model(self) -> bool {
        matches!(self, Self::Slurm | Self::SlurmYoungest | Self::Kueue | Self::Kubernetes)
    }

    /// Its name for people, who must not take a model for the real thing.
    pub fn label(self) -> String {
        format!("{}{}", self.name(), if self.is_model() { " (model)" } else { "" })
    }

    /// The same, for a reader who has not read the manual.
    pub fn in_plain_words(self) -> &'static str {
        match self {
            Self::None => "No preemption",
            Self::Minkill => "End the cheapest jobs",
            Self::Overkill => "End all preemptible jobs",
            Self::Onekill => "End one job at a time",
            Self::Slurm => "Slurm (model)",
            Self::SlurmYoungest => "Slurm, youngest first (model)",
            Self::Kueue => "Kueue (model)",
            Self::Kubernetes => "Kubernetes (model)",
        }
    }

    pub fn chooser(self) -> Box<dyn Chooser> {
        match self {
            Self::Slurm => Box::new(Slurm::SmallestFirst),
            Self::SlurmYoungest => Box::new(Slurm::YoungestFirst),
            Self::Kueue => Box::new(Kueue),
            Self::Kubernetes => Box::new(Kubernetes),
            _ => Box::new(Cheapest),
        }
    }

    /// The engine's handler, if there is an engine. Models get `minkill`'s fit test and claim.
    pub fn handler(self) -> Option<Handler> {
        match self {
            Self::None => None,
            Self::Overkill => Some(Handler::Overkill),
            Self::Onekill => Some(Handler::Onekill),
            _ => Some(Handler::Minkill),
        }
    }
}

impl From<Handler> for Policy {
    fn from(handler: Handler) -> Self {
        match handler {
            Handler::Minkill => Self::Minkill,
            Handler::Overkill => Self::Overkill,
            Handler::Onekill => Self::Onekill,
        }
    }
}

impl FromStr for Policy {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let found = Self::ALL.into_iter().find(|policy| policy.name() == text);
        found.ok_or_else(|| format!("expected one of {}", Self::ALL.map(Self::name).join(", ")))
    }
}
