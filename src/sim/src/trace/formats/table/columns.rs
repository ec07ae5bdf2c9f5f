//! Which column of a table means what.

use killbot_engine::model::quoted;

use super::headings::{self, normalize};

/// What a column can hold.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Column {
    Id,
    Task,
    Name,
    Submit,
    Start,
    End,
    Elapsed,
    Suspended,
    /// A run time in some tables and a time limit in others, so it is read only as a last resort.
    Duration,
    Limit,
    LimitMinutes,
    Nodes,
    AskedNodes,
    Cores,
    AskedCores,
    CoresPerNode,
    MilliCores,
    Gpus,
    AskedGpus,
    GpusPerNode,
    Tres,
    AskedTres,
    /// In all.
    Gres,
    /// For each node.
    AskedGres,
    State,
    User,
    Bank,
    Queue,
    Partition,
    Qos,
    PreemptibleAfter,
}

impl Column {
    pub fn is_time_or_size(self) -> bool {
        use Column::*;
        !matches!(self, Id | Task | Name | State | User | Bank | Queue | Partition | Qos)
    }
}

/// Each column's headings, best first, in the forms that [`headings`] gives.
const HEADINGS: [(Column, &str); 31] = [
    (Column::Id, "jobid jobidraw id job jobnumber idjob jid cobaltjobid"),
    (Column::Task, "arraypos arraytaskid idarraytask"),
    (Column::Name, "jobname name"),
    (
        Column::Submit,
        "submit submittime submitted tsubmit timesubmit submissiontime submittedtime queuedtimestamp adt creationtime eligible",
    ),
    (Column::Start, "start starttime started trun timestart starttimestamp sdt scheduledtime"),
    (
        Column::End,
        "end endtime ended tcleanup tinactive timeend endtimestamp finishtime edt deletiontime",
    ),
    (Column::Elapsed, "elapsedraw elapsed runtime runtimeseconds wallclockused"),
    (Column::Suspended, "suspended timesuspended"),
    (Column::Duration, "actualduration duration"),
    (
        Column::Limit,
        "timelimit limit requestedtime requestedduration wallclockreq wallclocklimit walltimeseconds elpl",
    ),
    (Column::LimitMinutes, "timelimitraw timelimitr"),
    (Column::Nodes, "allocnodes nnodes usednodes nnuma nodes"),
    (Column::AskedNodes, "reqnodes nnumr"),
    (Column::Cores, "alloccpus ncpus cpus usedcpus cnumat"),
    (Column::AskedCores, "reqcpus cnumr"),
    (Column::CoresPerNode, "pernodecpus ppn"),
    (Column::MilliCores, "cpumilli"),
    (Column::Gpus, "allocgpus ngpus gpus usedgpus"),
    (Column::AskedGpus, "reqgpus"),
    (Column::GpusPerNode, "pernodegpus"),
    (Column::Tres, "alloctres tres"),
    (Column::AskedTres, "reqtres"),
    (Column::Gres, "allocgres"),
    (Column::AskedGres, "reqgres gres pernodetres"),
    (Column::State, "state status jobstate jobstatus"),
    (Column::User, "user username uid userid iduser usr usernamegenid"),
    (Column::Bank, "bank account project group groupid projectnamegenid"),
    (Column::Queue, "queue queuename"),
    (Column::Partition, "partition vc"),
    (Column::Qos, "qos"),
    (Column::PreemptibleAfter, "preemptibleafter"),
];

/// Published data sets in which a heading has a meaning of its own: a heading that tells the set, that
/// heading, and what it is read as.
const DIALECTS: [(&str, &str, &str); 3] = [
    // Helios and Acme
    ("gpunum", "queue", "wait"),
    // PM100, and Slurm's own database
    ("numnodesalloc", "timelimit", "timelimitraw"),
    ("timesubmit", "timelimit", "timelimitraw"),
];
/// Eagle's, in which an array's tasks share an id.
const OF_SHARED_IDS: &str = "processorsreq";
/// sacct writes these as their users typed them.
const FREE_TEXT: [&str; 13] = [
    "jobname",
    "constraints",
    "submitline",
    "comment",
    "admincomment",
    "systemcomment",
    "extra",
    "workdir",
    "stdin",
    "stdout",
    "stderr",
    "licenses",
    "wckey",
];

/// A table's header, understood.
pub struct Layout {
    pub headings: Vec<String>,
    names: Vec<String>,
    positions: [Option<usize>; HEADINGS.len()],
}

impl Layout {
    pub fn new<'a>(headings: impl IntoIterator<Item = &'a str>) -> Self {
        let headings: Vec<String> = headings.into_iter().map(str::to_owned).collect();
        let mut names: Vec<String> = headings.iter().map(|heading| normalize(heading)).collect();
        for (mark, heading, meaning) in DIALECTS {
            if names.iter().any(|name| name == mark) {
                names
                    .iter_mut()
                    .filter(|name| *name == heading)
                    .for_each(|name| *name = meaning.into());
            }
        }
        let spelt = Vec::from_iter(
            names.iter().map(|name| headings::of_size(name).unwrap_or_else(|| name.clone())),
        );
        let mut positions = [None; HEADINGS.len()];
        for (column, known) in HEADINGS {
            positions[column as usize] =
                known.split(' ').find_map(|known| spelt.iter().position(|name| name == known));
        }
        Self { headings, names, positions }
    }

    pub fn position(&self, column: Column) -> Option<usize> {
        self.positions[column as usize]
    }

    pub fn column_at(&self, position: usize) -> Option<Column> {
        HEADINGS.iter().map(|it| it.0).find(|&column| self.position(column) == Some(position))
    }

    pub fn is_free_text(&self, position: usize) -> bool {
        FREE_TEXT.contains(&self.names[position].as_str())
            || self.column_at(position) == Some(Column::Name)
    }

    pub fn has_shared_ids(&self) -> bool {
        self.names.iter().any(|name| name == OF_SHARED_IDS)
    }

    pub fn has(&self, column: Column) -> bool {
        self.position(column).is_some()
    }

    /// Whether other columns tell better what this one does, as an allocation does a request.
    pub fn is_outranked(&self, column: Column) -> bool {
        use Column::*;
        let has = |column| self.has(column) || self.has(Tres);
        match column {
            AskedNodes => has(Nodes),
            AskedCores => has(Cores),
            AskedGpus | AskedGres => has(Gpus) || has(Gres),
            AskedTres => has(Cores) && (has(Gpus) || has(Gres)),
            Suspended => self.has(Elapsed),
            Duration => self.has(Elapsed) || self.has(Start) && self.has(End),
            _ => false,
        }
    }

    /// Where the headings leave the sizes in doubt.
    pub fn notes(&self) -> Vec<String> {
        use Column::*;
        let heading = |at: usize| quoted(self.headings[at].trim());
        let asked = self.position(AskedCores).or(self.position(AskedTres));
        let asked = asked.filter(|_| !self.has(Cores) && !self.has(Tres)).map(|at| {
            format!(
                "the column {} has the cores that jobs asked for: they may have been given more",
                heading(at)
            )
        });
        let has_gpus = [Gpus, AskedGpus, GpusPerNode, Tres, AskedTres, Gres, AskedGres]
            .into_iter()
            .any(|it| self.has(it));
        let unknown =
            self.names.iter().position(|name| name.contains("gpu") && !has_gpus).map(|at| {
                format!(
                    "the column {} is not read: if it counts a job's GPUs, head it `gpus`",
                    heading(at)
                )
            });
        asked.into_iter().chain(unknown).collect()
    }

    pub fn known_columns(&self) -> usize {
        self.positions.iter().flatten().count()
    }

    /// The first thing that a replay needs and this table lacks.
    pub fn missing(&self) -> Option<&'static str> {
        use Column::*;
        if !self.has(Submit) {
            Some("the submit time (Submit)")
        } else if !(self.has(Elapsed) || self.has(Duration) || self.has(Start) && self.has(End)) {
            Some("the run time (Elapsed, or Start and End)")
        } else if ![Nodes, AskedNodes, Cores, AskedCores, MilliCores, Tres, AskedTres]
            .into_iter()
            .any(|column| self.has(column))
        {
            Some("the size (NNodes, NCPUS or AllocTRES)")
        } else {
            None
        }
    }

    /// The heading of a time or size that stands twice, so that either column could be meant.
    pub fn repeated_heading(&self) -> Option<&str> {
        let needed = HEADINGS
            .iter()
            .map(|it| it.0)
            .filter(|&it| it.is_time_or_size() && !self.is_outranked(it));
        let mut in_use = needed.filter_map(|it| Some(&*self.headings[self.position(it)?]));
        in_use.find(|heading| {
            self.headings.iter().filter(|other| normalize(other) == normalize(heading)).count() > 1
        })
    }
}
