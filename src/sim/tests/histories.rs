// SPDX-License-Identifier: LGPL-3.0-only

//! Each scheduler's own history, and the faults that real ones have. The samples seed the fuzzer too.

use killbot_sim::totals::Totals;
use killbot_sim::trace::{ReadOptions, Skipped, Trace, TraceJob};

fn sample(name: &str) -> String {
    let seeds = concat!(env!("CARGO_MANIFEST_DIR"), "/../../t/fuzz/seeds/trace");
    std::fs::read_to_string(format!("{seeds}/{name}")).unwrap()
}

fn try_read(text: &str, fields: &str) -> Result<Trace, String> {
    let fields = fields.split_whitespace().map(Into::into).collect();
    Trace::read(text.as_bytes(), &ReadOptions { fields, ..Default::default() })
        .map_err(|error| format!("{error:#}"))
}

fn read(text: &str) -> Trace {
    try_read(text, "").unwrap()
}

fn each<T>(trace: &Trace, fact: impl Fn(&TraceJob) -> T) -> Vec<T> {
    trace.jobs.iter().map(fact).collect()
}

#[test]
fn every_format_gives_the_same_two_jobs() {
    for name in [
        "text.sacct",
        "fixed.sacct",
        "sacct.json",
        "pbs.log",
        "lsb.acct",
        "accounting.txt",
        "jobcomp.log",
    ] {
        for text in [sample(name), format!("\u{feff}{}", sample(name).replace('\n', "\r\n"))] {
            let jobs = each(&read(&text), |job| (job.submit, job.runtime, job.nodes));
            assert_eq!(jobs, [(0.0, 60.0, Some(2)), (10.0, 120.0, Some(3))], "{name}");
        }
    }
}

#[test]
fn limits_are_read_in_each_formats_unit() {
    for name in ["sacct.json", "pbs.log", "accounting.txt", "jobcomp.log", "grid-engine.txt"] {
        assert_eq!(each(&read(&sample(name)), |job| job.limit), [Some(300.0), None], "{name}");
    }
}

#[test]
fn lists_of_hosts_and_resources_give_cores_and_gpus() {
    assert_eq!(each(&read(&sample("lsb.acct")), |job| job.cores), [Some(3), Some(12)]);
    assert_eq!(each(&read(&sample("pbs.log")), |job| job.cores), [Some(16), None]);
    assert_eq!(each(&read(&sample("sacct.json")), |job| job.gpus), [0, 6]);
}

#[test]
fn a_separator_in_text_is_refused_where_it_leaves_a_column_in_doubt() {
    let error = try_read("JobID|Submit|Elapsed|JobName|NNodes|Comment\n1|0|60|a|2|3|b\n", "");
    assert!(error.unwrap_err().contains("leaves the column NNodes in doubt"));
}

#[test]
fn the_plain_rows_show_where_text_ends_beside_columns_that_are_not_read() {
    let text = "Submit|Comment|Priority|NNodes|JobName|Elapsed\n0||900|1|a|60\n5|x|y|900|2|b|60\n";
    assert_eq!(each(&read(text), |job| job.nodes), [Some(1), Some(2)]);
}

#[test]
fn a_size_that_sacct_has_cut_is_refused() {
    let error = try_read(&sample("fixed.sacct").replace("     3 \n", "12345+ \n"), "");
    assert!(error.unwrap_err().starts_with("line 5: the column NNodes is cut short"));
}

#[test]
fn a_few_bad_rows_in_a_long_file_are_counted() {
    let good = String::from_iter((0..200).map(|id| format!("{id},{id},60,1\n")));
    for (row, reason) in [
        ("a,5,-9,1", "the job ends before it starts"),
        ("a,5,1e10,1", "the run time is over the limit of ten years"),
        ("a,5,60,2000000", "the job has more nodes than the largest cluster that can be replayed"),
        ("a,9e9,60,1", "submitted more than 50 years from the other jobs"),
        ("a,5,soon,1", "unreadable"),
        ("a,5", "unreadable"),
    ] {
        let trace = read(&format!("id,submit,elapsed,nodes\n{row}\n{good}"));
        assert_eq!(trace.skipped, [(reason, Skipped { rows: 1, first_line: 2 })].into(), "{row}");
        assert_eq!(trace.jobs.len(), 200);
    }
}

#[test]
fn only_the_last_run_of_a_requeued_job_counts() {
    let trace = read(
        "JobID|Submit|Start|End|NNodes|State\n\
         1|0|10|100|1|REQUEUED\n1|101|200|300|1|PREEMPTED\n1|301|400|900|1|COMPLETED\n\
         2|5|10|50|1|REQUEUED\n2|51|None|None|1|PENDING\n\
         1|900000|900000|900007|1|COMPLETED\n",
    );
    assert_eq!(each(&trace, |job| job.runtime), [500.0, 7.0]);
    assert_eq!(trace.skipped["an earlier run of a requeued job"].rows, 3);
}

#[test]
fn tasks_that_share_an_id_all_count() {
    assert_eq!(read("id,submit,elapsed,nodes\n1,0,60,1\n1,0,60,1\n1,0,61,1\n").jobs.len(), 3);
    assert_eq!(read("id,submit,elapsed,nodes\n1,0,60,1\n1,0,60,1\n2,0,61,1\n").jobs.len(), 2);
}

#[test]
fn fields_replace_a_header() {
    let trace = try_read("when,nodes,cores\n0,60,2\n", "Submit Elapsed NNodes").unwrap();
    assert_eq!(each(&trace, |job| (job.runtime, job.nodes)), [(60.0, Some(2))]);
    assert!(trace.skipped.is_empty());
}

#[test]
fn jobcomp_gives_sizes_and_owners_whatever_a_job_is_called() {
    let trace = read(&sample("jobcomp.log"));
    assert_eq!(each(&trace, |job| (job.cores, job.gpus)), [(Some(16), 4), (Some(3), 1)]);
    let job = &trace.jobs[0];
    let names = [&job.user, &job.bank, &job.partition].map(|name| name.as_deref().unwrap());
    assert_eq!(names, ["ann", "proj", "work"]);
    assert_eq!(trace.skipped["never started"].first_line, 3);
}

#[test]
fn grid_engine_counts_a_parallel_job_once_in_seconds_or_milliseconds() {
    let trace = read(&sample("grid-engine.txt"));
    let jobs = each(&trace, |job| (job.submit, job.runtime, job.cores, job.gpus));
    assert_eq!(jobs, [(0.0, 60.0, Some(16), 2), (10.0, 120.0, Some(1), 0)]);
    let names = each(&trace, |job| format!("{} {}", job.id, job.bank.as_deref().unwrap()));
    assert_eq!(names, ["1 proj", "2.7 lab"]);
    assert_eq!(
        Vec::from_iter(trace.skipped.into_keys()),
        ["never started", "task of a parallel job"]
    );
}

#[test]
fn the_totals_are_those_of_the_file() {
    let trace = read(
        "Submit|Elapsed|NNodes|AllocTRES\n2024-03-01T08:00:00|7200|2|cpu=17,gres/gpu=3\n2024-03-02T20:00:00|3600|5|\n",
    );
    assert_eq!(
        Totals::of(&trace, 16).to_string(),
        "2 jobs submitted from 2024-03-01T08:00:00 to 2024-03-02T20:00:00: \
         114 core-hours (with 5.00 hours of whole nodes) and 6.00 GPU-hours"
    );
    let relative = read("submit,elapsed,cores\n0,36000,1\n43200,36000,1\n");
    assert_eq!(
        Totals::of(&relative, 16).to_string(),
        "2 jobs submitted over 0.50 days: 20 core-hours and 0 GPU-hours"
    );
}

#[test]
fn a_field_that_is_not_needed_refuses_no_file() {
    let swf = |status, asked| format!("1 0 0 60 2 -1 -1 {asked} 90 -1 {status} 1 1 1 1 1 1 1\n");
    let rule = "------ ------- ---------- ----------";
    for (text, note) in [
        ("submit,elapsed,cores,limit\n0,60,2,long\n".into(), "time limit, which is unreadable: 1, the first on line 2: limit \"long\""),
        ("submit,elapsed,cores,end\n0,60,2,later\n".into(), "without their end"),
        ("submit,elapsed,cores,cpus_req,user,User\n0,60,2,2-4,a,b\n".into(), ""),
        ("Submit|Elapsed|AllocTRES|ReqGRES\n0|60|cpu=2|gpu:\n".into(), "request for GPUs"),
        (format!("Submit Elapsed  AllocTRES    ReqTRES\n{rule}\n     0      60      cpu=2 billing=2+\n"), ""),
        (swf("done", "2"), "without their status"),
        (swf("1", "any"), ""),
        (r#"{"t_submit": 1, "t_run": 1, "t_cleanup": 61, "ncores": 2, "userid": -1, "queue": {}}"#.into(), ""),
        ("03/01/2024 08:01:00;E;1;ctime=1 start=1 end=61 exec_host=a/0*2 Resource_List.nodect=x Resource_List.ncpus=x".into(), ""),
    ] {
        let trace = try_read(&text, "").unwrap_or_else(|error| panic!("{text}: {error}"));
        assert_eq!(each(&trace, |job| (job.runtime, job.cores)), [(60.0, Some(2))], "{text}");
        let notes = trace.notes.concat();
        assert!(notes.contains(note) && notes.is_empty() == note.is_empty(), "{text}: {notes}");
    }
}

#[test]
fn a_format_that_is_not_read_is_refused_by_name_with_a_remedy() {
    for (text, name, remedy) in [
        ("JobId=1 JobName=a\n   UserId=ann(1) NumNodes=1 NumCPUs=2\n", "scontrol", "`sacct -a"),
        ("JOBID PARTITION  NAME  USER ST  TIME  NODES NODELIST(REASON)\n", "squeue", "`sacct -a"),
        (
            r#"{"jobs": [{"job_id": 1, "job_state": "RUNNING", "submit_time": 5}]}"#,
            "squeue",
            "`sacct -a",
        ),
        (
            "JobID|JobName|Partition|AllocCPUS|State\n1|a|b|2|COMPLETED\n",
            "submit time",
            "`sacct -a",
        ),
        ("  JOBID USER     NAME       ST NTASKS NNODES     TIME INFO\n", "flux jobs", "--json"),
        ("Job Id: 1.head\n    Job_Name = a\n", "qstat", "server_priv/accounting"),
        ("\"JOB_NEW\" \"10.1\" 1709280000 1\n", "lsb.events", "lsb.acct"),
        (
            "=====\nqname   work\nhostname  a\njobnumber  1\n",
            "Grid Engine's qacct",
            "common/accounting",
        ),
        ("ClusterId = 1\nQDate = 1709280000\n", "HTCondor", "`condor_history"),
        ("BZh91AY&SY", "bzip2", "`bzcat`"),
        ("PK\x03\x04\0\0", "spreadsheet", "CSV"),
        (&format!("{}ustar", "\0".repeat(257)), "tar archive", "`tar -xOf`"),
    ] {
        let error = try_read(text, "").unwrap_err();
        assert!(error.contains(name) && error.contains(remedy), "{text}: {error}");
    }
}
