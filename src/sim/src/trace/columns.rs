//! Which column of a table means what.

/// What a column can hold.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Column {
    Id,
    Name,
    Submit,
    Start,
    End,
    Elapsed,
    Limit,
    LimitMinutes,
    Nodes,
    Cores,
    MilliCores,
    Gpus,
    Tres,
    Gres,
    State,
    User,
    Bank,
    Queue,
    Partition,
    Qos,
    PreemptibleAfter,
}

/// Each column's headings, best first, in the form that [`normalize`] gives.
const HEADINGS: [(Column, &[&str]); 21] = [
    (Column::Id, &["jobid", "jobidraw", "id", "job", "jobnumber"]),
    (Column::Name, &["jobname", "name"]),
    (Column::Submit, &["submit", "submittime", "submitted", "tsubmit", "creationtime", "eligible"]),
    (Column::Start, &["start", "starttime", "started", "trun", "scheduledtime"]),
    (Column::End, &["end", "endtime", "ended", "tcleanup", "deletiontime"]),
    (Column::Elapsed, &["elapsedraw", "elapsed", "runtime"]),
    (Column::Limit, &["timelimit", "limit", "requestedtime"]),
    (Column::LimitMinutes, &["timelimitraw"]),
    (Column::Nodes, &["nnodes", "allocnodes", "nodes", "numnodes", "reqnodes"]),
    (Column::Cores, &["ncpus", "alloccpus", "ncores", "cores", "cpus", "numcpus", "reqcpus"]),
    (Column::MilliCores, &["cpumilli"]),
    (Column::Gpus, &["ngpus", "gpus", "numgpu", "numgpus"]),
    (Column::Tres, &["alloctres", "reqtres"]),
    (Column::Gres, &["allocgres", "reqgres"]),
    (Column::State, &["state", "status"]),
    (Column::User, &["user", "username", "uid", "userid"]),
    (Column::Bank, &["bank", "account", "project", "group"]),
    (Column::Queue, &["queue"]),
    (Column::Partition, &["partition"]),
    (Column::Qos, &["qos"]),
    (Column::PreemptibleAfter, &["preemptibleafter"]),
];

/// Drops case, punctuation and a width such as the `%30` of `sacct -o JobName%30`.
fn normalize(heading: &str) -> String {
    let name = heading.split('%').next().unwrap_or_default();
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// A table's header, understood.
pub struct Layout {
    pub headings: Vec<String>,
    positions: [Option<usize>; HEADINGS.len()],
}

impl Layout {
    pub fn new<'a>(headings: impl IntoIterator<Item = &'a str>) -> Self {
        let headings: Vec<String> = headings.into_iter().map(str::to_owned).collect();
        let names: Vec<String> = headings.iter().map(|heading| normalize(heading)).collect();
        let mut positions = [None; HEADINGS.len()];
        for (column, known) in HEADINGS {
            positions[column as usize] =
                known.iter().find_map(|known| names.iter().position(|name| name == known));
        }
        Self { headings, positions }
    }

    pub fn position(&self, column: Column) -> Option<usize> {
        self.positions[column as usize]
    }

    pub fn has(&self, column: Column) -> bool {
        self.position(column).is_some()
    }

    pub fn known_columns(&self) -> usize {
        self.positions.iter().flatten().count()
    }

    /// The first thing that a replay needs and this table lacks.
    pub fn missing(&self) -> Option<&'static str> {
        use Column::*;
        if !self.has(Submit) {
            Some("the submit time (Submit)")
        } else if !(self.has(Elapsed) || self.has(Start) && self.has(End)) {
            Some("the run time (Elapsed, or Start and End)")
        } else if ![Nodes, Cores, MilliCores, Tres].into_iter().any(|column| self.has(column)) {
            Some("the size (NNodes, NCPUS or AllocTRES)")
        } else {
            None
        }
    }

    /// A heading in use that stands twice, so that either column could be meant.
    pub fn repeated_heading(&self) -> Option<&str> {
        let mut in_use = self.positions.iter().flatten().map(|&position| &*self.headings[position]);
        in_use.find(|heading| {
            self.headings.iter().filter(|other| normalize(other) == normalize(heading)).count() > 1
        })
    }
}
