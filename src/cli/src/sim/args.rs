//! The options of `flux killbot sim`.

use std::path::PathBuf;

use anyhow::Result;
use killbot_engine::model::{ParseError, duration};
use killbot_engine::settings::Settings;
use killbot_sim::policy::Policy;
use killbot_sim::replay::Discipline;
use killbot_sim::trace::DateOrder;

const TRACE: &str = "Trace";
const CLASS: &str = "Preemptible jobs";
const BACKLOG: &str = "Extra standby jobs";
const CLUSTER: &str = "Cluster (taken from the trace unless given)";
const SETTINGS: &str = "Plugin settings";
const OUTPUT: &str = "Output";
const MAX_GENERATED: i64 = 10_000_000;

#[derive(clap::Args)]
pub struct Args {
    /// From Flux, flux-accounting, Slurm, PBS, LSF or Grid Engine, or SWF or CSV; gzipped or not; - is standard input
    #[arg(conflicts_with = "generate")]
    pub trace: Option<PathBuf>,

    /// The columns of a table by sacct's names, in place of any header
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', help_heading = TRACE)]
    pub fields: Vec<String>,
    /// How to read a date such as 01/02/2024: dmy or mdy
    #[arg(long, value_name = "ORDER", help_heading = TRACE)]
    pub date_order: Option<DateOrder>,
    /// Leave out the jobs submitted within this long of the first
    #[arg(long, value_name = "DURATION", default_value = "0", value_parser = finite, help_heading = TRACE)]
    pub skip: f64,
    /// Of the rest, replay only those submitted within this long
    #[arg(long, value_name = "DURATION", value_parser = finite, help_heading = TRACE)]
    pub first: Option<f64>,
    /// Replay this many made-up jobs instead of a trace
    #[arg(long, value_name = "JOBS", value_parser = clap::value_parser!(u32).range(1..=MAX_GENERATED), help_heading = TRACE)]
    pub generate: Option<u32>,

    /// Make the jobs of these queues, partitions or QOS preemptible
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', help_heading = CLASS)]
    pub standby_queue: Vec<String>,
    /// Make this share of the jobs preemptible, from 0 to 1, drawn at random
    #[arg(long, value_name = "SHARE", conflicts_with = "standby_queue", help_heading = CLASS)]
    pub standby_share: Option<f64>,
    /// Seed of all that is random
    #[arg(long, value_name = "N", default_value_t = 1, help_heading = CLASS)]
    pub seed: u64,
    /// The preemptible-after of those jobs
    #[arg(long, value_name = "DURATION", default_value = "0", value_parser = finite, help_heading = CLASS)]
    pub preemptible_after: f64,
    /// The longest that a victim takes to exit
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = finite, help_heading = CLASS)]
    pub exit_delay: f64,
    /// Preemptible jobs save their state this often, and report it
    #[arg(long, value_name = "DURATION", value_parser = period, help_heading = CLASS)]
    pub checkpoint_every: Option<f64>,
    /// A warned job saves its state in this long and leaves, if its grace allows
    #[arg(long, value_name = "DURATION", value_parser = finite, help_heading = CLASS)]
    pub checkpoint_on_warning: Option<f64>,
    /// The share of preemptible jobs that do so, from 0 to 1, drawn at random [default: 1]
    #[arg(long, value_name = "SHARE", requires = "checkpoint_on_warning", help_heading = CLASS)]
    pub checkpoint_share: Option<f64>,
    /// The time limits of those that are standby may be cut to this, to fit a gap
    #[arg(long, value_name = "DURATION", value_parser = finite, requires = "checkpoint_on_warning", help_heading = CLASS)]
    pub min_time: Option<f64>,
    /// Queue preemptible jobs below the others and smallest first, as Slurm can
    #[arg(long, help_heading = CLASS)]
    pub smallest_first: bool,
    /// Each start of any job takes this long before it does any work
    #[arg(long, value_name = "DURATION", default_value = "0", value_parser = finite, help_heading = CLASS)]
    pub setup: f64,

    /// Keep this many extra standby jobs waiting, drawn from the history's own
    #[arg(long, value_name = "JOBS", help_heading = BACKLOG)]
    pub standby_backlog: Option<usize>,
    /// Draw only jobs that fit so many nodes [default: 1/32 of the cluster]
    #[arg(long, value_name = "N", requires = "standby_backlog", help_heading = BACKLOG)]
    pub backlog_nodes: Option<u32>,
    /// Draw only jobs that ran for at most this long [default: 1d]
    #[arg(long, value_name = "DURATION", value_parser = period, requires = "standby_backlog", help_heading = BACKLOG)]
    pub backlog_time: Option<f64>,

    /// Number of nodes
    #[arg(long, value_name = "N", help_heading = CLUSTER)]
    pub nodes: Option<u32>,
    /// Cores per node
    #[arg(long, value_name = "N", help_heading = CLUSTER)]
    pub cores: Option<u32>,
    /// GPUs per node
    #[arg(long, value_name = "N", help_heading = CLUSTER)]
    pub gpus: Option<u32>,
    /// fcfs (first come) or easy (backfill)
    #[arg(long, value_name = "NAME", default_value = "fcfs", help_heading = CLUSTER)]
    pub scheduler: Discipline,
    /// Keep normal and preemptible jobs in a list each, as Fluxion does for two queues
    #[arg(long, help_heading = CLUSTER)]
    pub separate_lists: bool,
    /// The longest that an epilog keeps a job's nodes
    #[arg(long, value_name = "DURATION", default_value = "0", value_parser = finite, help_heading = CLUSTER)]
    pub epilog: f64,

    #[command(flatten)]
    pub settings: SettingArgs,

    /// Replay under no preemption, every handler and the models of other schedulers
    #[arg(long, help_heading = OUTPUT)]
    pub compare: bool,
    /// Say whether preemption pays, and with which kill-after, grace and patience
    #[arg(long, conflicts_with_all = ["compare", "list_kills", "report", "handler", "dry_run"], help_heading = OUTPUT)]
    pub recommend: bool,
    /// List each kill of the handler
    #[arg(long, help_heading = OUTPUT)]
    pub list_kills: bool,
    /// Print JSON instead of a table
    #[arg(long, help_heading = OUTPUT)]
    pub json: bool,
    /// Also write a self-contained HTML page
    #[arg(long, value_name = "FILE", help_heading = OUTPUT)]
    pub report: Option<PathBuf>,
}

/// Values stay text here, for the engine to read as it reads the plugin's.
#[derive(clap::Args)]
pub struct SettingArgs {
    /// minkill, overkill, onekill, none, or a model: slurm, slurm-youngest, kueue, kubernetes
    #[arg(long, value_name = "NAME", help_heading = SETTINGS)]
    handler: Option<Policy>,
    /// How long a job waits before anything is preempted for it
    #[arg(long, value_name = "DURATION", help_heading = SETTINGS)]
    kill_after: Option<String>,
    /// The period of overkill and onekill
    #[arg(long, value_name = "DURATION", help_heading = SETTINGS)]
    kill_repeat: Option<String>,
    /// Decide, but touch no job
    #[arg(long, help_heading = SETTINGS)]
    dry_run: bool,
    /// What to minimize: lost-work, count, priority or class
    #[arg(long, value_name = "NAME", help_heading = SETTINGS)]
    order: Option<String>,
    /// Whose nodes may be cleared: any, facility or bank
    #[arg(long, value_name = "NAME", help_heading = SETTINGS)]
    scope: Option<String>,
    /// Kill nothing if time limits will make room within this long; or auto
    #[arg(long, value_name = "DURATION", help_heading = SETTINGS)]
    patience: Option<String>,
    /// The longest that --patience=auto keeps a job waiting
    #[arg(long, value_name = "DURATION", help_heading = SETTINGS)]
    max_patience: Option<String>,
    /// Time from a victim's warning to its end
    #[arg(long, value_name = "DURATION", help_heading = SETTINGS)]
    grace: Option<String>,
    /// Any setting, as in a load argument; may be repeated
    #[arg(long, value_name = "KEY=VALUE", help_heading = SETTINGS)]
    set: Vec<String>,
}

impl SettingArgs {
    pub fn resolve(&self) -> Result<(Policy, Settings)> {
        let mut settings = Settings::default();
        crate::overrides::apply(&self.set, &mut settings)?;
        for (key, value) in [
            ("kill-after", &self.kill_after),
            ("kill-repeat", &self.kill_repeat),
            ("order", &self.order),
            ("scope", &self.scope),
            ("patience", &self.patience),
            ("max-patience", &self.max_patience),
            ("grace", &self.grace),
        ] {
            if let Some(value) = value {
                settings.set(key, &value.as_str().into())?;
            }
        }
        settings.dry_run |= self.dry_run;
        let policy = self.handler.unwrap_or(settings.handler.into());
        settings.handler = policy.handler().unwrap_or(settings.handler);
        Ok((policy, settings))
    }
}

fn finite(text: &str) -> Result<f64, ParseError> {
    Some(duration::parse(text)?)
        .filter(|seconds| seconds.is_finite())
        .ok_or(ParseError::new("must be finite"))
}

fn period(text: &str) -> Result<f64, ParseError> {
    Some(finite(text)?)
        .filter(|&seconds| seconds >= 1.0)
        .ok_or(ParseError::new("must be at least 1s"))
}
