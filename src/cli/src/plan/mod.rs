//! `flux killbot plan`.

mod fates;
mod node_map;
mod reasoning;
mod request;

use anyhow::Result;
use clap::ArgAction;
use killbot_engine::JobId;
use killbot_engine::model::duration;
use killbot_engine::preview::Preview;
use killbot_engine::record::Victim;
use killbot_sim::text::amount;
use serde_json::{Value, json};

use crate::flux::Flux;
use crate::output::{Format, Tone, cells, print_json, print_sections};
use crate::overrides;
use crate::snapshot::Snapshot;
use crate::words::{count, some_of};
use node_map::NodeMap;
use request::MADE_UP;

#[derive(clap::Args)]
// As in `flux submit`, -n is the number of tasks.
#[command(mut_arg("no_header", |arg| arg.short(None)))]
pub struct Args {
    /// Add tables by bank and a node map; twice, add the reasoning
    #[arg(short, long, action = ArgAction::Count)]
    verbose: u8,
    /// Plan as if a setting had this value, such as kill-after=0 or order=count
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    request: request::Options,
}

/// A preview, and what is needed to write it out.
struct Plan<'a> {
    flux: &'a Flux,
    format: &'a Format,
    snapshot: Snapshot,
    preview: Preview,
}

pub fn run(args: &Args) -> Result<()> {
    let flux = Flux::connect()?;
    let mut snapshot = Snapshot::take(&flux)?;
    let settings = &mut snapshot.cluster.settings;
    overrides::apply(&args.set, settings)?;
    if let Some(job) = args.request.job(settings)? {
        snapshot.replace_queue(job);
    }
    let plan = Plan { flux: &flux, format: &args.format, preview: snapshot.preview()?, snapshot };
    if args.format.json {
        return print_json(plan.json()?);
    }
    let mut sections = vec![plan.headline(), plan.decisions()];
    if args.verbose > 0 {
        let fates = plan.fates()?;
        sections.extend(plan.tables_by_bank(&fates, args.verbose > 1));
        sections.push(NodeMap::new(&plan).render(&plan));
    }
    if args.verbose > 1 {
        sections.push(plan.reasoning());
    }
    print_sections(sections)
}

impl Plan<'_> {
    fn victims(&self) -> impl Iterator<Item = &Victim> {
        self.preview.decisions.iter().flat_map(|(_, victims)| victims)
    }

    fn name(&self, job: JobId) -> String {
        if job == MADE_UP { "request".into() } else { self.flux.id(job) }
    }

    fn headline(&self) -> String {
        let Preview { decisions, verdicts, .. } = &self.preview;
        let (cluster, request) = (&self.snapshot.cluster, verdicts.get(&MADE_UP));
        let mut lines = Vec::new();
        if decisions.is_empty() {
            lines.push("Nothing would be preempted.".into());
            lines.extend(request.map(|why| format!("The request {}", self.verdict(why))));
        } else {
            let waiters = count(decisions.len(), "waiting job");
            lines.push(format!(
                "{} would be preempted for {}, losing {} core-hours.",
                count(self.victims().count(), "job"),
                if request.is_some() { "the request" } else { &waiters },
                amount(self.victims().map(Victim::lost_core_hours).sum()),
            ));
            if cluster.settings.longest_grace() > 0.0 {
                let grace = duration::format(cluster.settings.longest_grace());
                lines.push(format!("Victims would first have a grace of up to {grace}."));
            }
        }
        let others = verdicts.len().saturating_sub(decisions.len());
        if request.is_none() && others > 0 {
            let others = count(others, "waiting job");
            lines.push(format!("No job would be ended for {others}; -vv says why."));
        }
        if cluster.paused {
            lines.push("Preemption is paused; this is what would follow a resume.".into());
        } else if cluster.settings.dry_run {
            lines.push("The plugin is in a dry run, and will not act on this.".into());
        }
        lines.iter().map(|line| self.format.line(Tone::Plain, line)).collect()
    }

    fn decisions(&self) -> String {
        if self.preview.decisions.is_empty() {
            return String::new();
        }
        let rows = self.preview.decisions.iter().map(|(waiter, victims)| {
            let real = waiter.job != MADE_UP;
            let user = if real { self.flux.user(waiter.user) } else { String::new() };
            let sum = |part: fn(&Victim) -> f64| victims.iter().map(part).sum::<f64>();
            let mut cells = cells![self.name(waiter.job), user, waiter.queue, waiter.bank];
            cells.extend(cells![
                victims.len(),
                sum(|victim| victim.cores.into()),
                sum(|victim| victim.gpus.into()),
                amount(sum(Victim::lost_core_hours)),
                some_of(victims.iter().map(|victim| self.flux.id(victim.party.job))),
            ]);
            (Tone::Plain, cells)
        });
        self.format.table("FOR USER QUEUE BANK >KILLS >CORES >GPUS >LOST-CORE-H VICTIMS", rows)
    }

    /// The made-up job has no id and no user.
    fn json(&self) -> Result<Value> {
        let real = |job: JobId| (job != MADE_UP).then_some(job);
        let decisions = self.preview.decisions.iter().map(|(waiter, victims)| {
            json!({"waiter": real(waiter.job).map(|_| waiter), "victims": victims})
        });
        let waiting = self.preview.verdicts.iter().map(|(&job, why)| {
            let mut verdict = json!(why);
            verdict["job"] = json!(real(job));
            // Its id and times are those of the preview's own dry run.
            if let Some(plan) = verdict.get_mut("plan") {
                *plan = json!({"victims": plan["victims"]});
            }
            verdict
        });
        let cluster = &self.snapshot.cluster;
        Ok(json!({
            "time": cluster.time,
            "paused": cluster.paused,
            "settings": cluster.settings,
            "kills": self.victims().count(),
            "lost-core-hours": self.victims().map(Victim::lost_core_hours).fold(0.0, |a, b| a + b),
            "decisions": decisions.collect::<Vec<_>>(),
            "waiting": waiting.collect::<Vec<_>>(),
            "preemptible": self.fates()?,
            "ranks": NodeMap::new(self).json(),
        }))
    }
}
