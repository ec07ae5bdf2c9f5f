// SPDX-License-Identifier: LGPL-3.0-only

//! Formats that sites have and that are not read: each one's name, and how to get one that is.

use anyhow::{Error, anyhow};

pub const FROM_SLURM: &str = "export the jobs with `sacct -a -X -P -D -S 2025-01-01 -o JobID,User,Account,Partition,QOS,Submit,Start,End,Elapsed,Timelimit,NNodes,AllocTRES,State`";
const FROM_FLUX: &str = "export the jobs with `flux jobs -A -a -c0 --json`";
const FROM_PBS: &str = "join the accounting logs with `cat $PBS_HOME/server_priv/accounting/*`";
const FROM_LSF: &str = "join the accounting logs with `cat $LSB_SHAREDIR/*/logdir/lsb.acct*`";
const FROM_GRID_ENGINE: &str = "give the accounting file, `$SGE_ROOT/$SGE_CELL/common/accounting`";
const FROM_GRID_ENGINE_JSON: &str = "export the jobs with `jq -r 'select(.pe_taskid == null) | [.submission_time, .start_time, .end_time | . / 1e6] + [.slots, .owner, .qname] | @csv'`, and read them with --fields=submit,start,end,cores,user,queue";
const FROM_CONDOR: &str = "export the jobs with `condor_history -constraint 'JobStatus == 4' -af:t QDate JobCurrentStartDate CompletionDate RequestCpus Owner`, and read them with --fields=submit,start,end,cores,user";
const AS_CSV: &str = "write a CSV file with the columns submit, start, end and cores";

/// Characters in which the marks are looked for.
const HEAD: usize = 1 << 16;

/// A name, the remedy, and marks that such a file has all of, with each run of blanks as one space.
const FORMATS: [(&str, &str, &[&str]); 31] = [
    ("the output of Slurm's scontrol", FROM_SLURM, &["JobId=", " JobName=", " NumNodes="]),
    ("the output of Slurm's squeue", FROM_SLURM, &["JOBID", "NODELIST(REASON)"]),
    ("the JSON of Slurm's squeue or scontrol", FROM_SLURM, &["\"job_state\"", "\"submit_time\""]),
    ("the output of Slurm's sreport", FROM_SLURM, &["Usage reported in "]),
    ("Slurm's YAML", FROM_SLURM, &["jobs: - ", " job_id: "]),
    ("Slurm's jobcomp JSON", FROM_SLURM, &["\"@submit\"", "\"@end\""]),
    ("Slurm's slurmctld log", FROM_SLURM, &["] _slurm_rpc_"]),
    ("Slurm's slurmctld log", FROM_SLURM, &["] _job_complete: "]),
    ("an SQL dump of Slurm's database", FROM_SLURM, &["_job_table`"]),
    ("the table of flux jobs", FROM_FLUX, &["JOBID ", " USER NAME ST NTASKS "]),
    ("the output of PBS's qstat", FROM_PBS, &["Job Id: ", " Job_Name = "]),
    ("the output of PBS's qstat", FROM_PBS, &[" Name User Time Use S Queue"]),
    ("the output of PBS's qstat", FROM_PBS, &[" Jobname SessID NDS TSK "]),
    ("the JSON of PBS's qstat", FROM_PBS, &["\"pbs_version\""]),
    ("the XML of Torque's qstat or job log", FROM_PBS, &["<Job_Id>"]),
    ("a PBS server's log", FROM_PBS, &[";Server@"]),
    ("a Torque server's log", FROM_PBS, &[";PBS_Server"]),
    ("Moab's event log", FROM_PBS, &[" job ", " JOBEND "]),
    ("LSF's lsb.events or lsb.stream", FROM_LSF, &["\"JOB_NEW\" \""]),
    ("the output of LSF's bacct, bhist or bjobs", FROM_LSF, &["Job <", " User <"]),
    ("the output of LSF's bacct", FROM_LSF, &["Accounting information about jobs that are"]),
    ("the output of LSF's bhist", FROM_LSF, &["JOBID USER JOB_NAME PEND "]),
    ("the output of LSF's bjobs", FROM_LSF, &["JOBID USER STAT QUEUE "]),
    ("the JSON of LSF's bjobs", FROM_LSF, &["\"bjobs\"", "\"RECORDS\""]),
    ("the output of Grid Engine's qacct", FROM_GRID_ENGINE, &["qname ", " jobnumber "]),
    ("the output of Grid Engine's qstat", FROM_GRID_ENGINE, &["job-ID prior name "]),
    ("Grid Engine's reporting file", FROM_GRID_ENGINE, &[":new_job:"]),
    ("Grid Engine's JSON", FROM_GRID_ENGINE_JSON, &["\"job_number\"", "\"qname\""]),
    ("HTCondor's history", FROM_CONDOR, &["ClusterId", "QDate"]),
    ("HTCondor's history", FROM_CONDOR, &["ID OWNER SUBMITTED RUN_TIME "]),
    ("a list of Kubernetes objects", AS_CSV, &["apiVersion", "creationTimestamp"]),
];

/// A better message for a file that could not be read, if it is of one of those formats.
pub fn refusal(head: &str) -> Option<Error> {
    let head = String::from_iter(head.chars().take(HEAD));
    let words = Vec::from_iter(head.split_whitespace()).join(" ");
    let (name, remedy, _) =
        FORMATS.iter().find(|(_, _, marks)| marks.iter().all(|mark| words.contains(mark)))?;
    Some(anyhow!("this is {name}, which cannot be replayed: {remedy}"))
}
