// SPDX-License-Identifier: LGPL-3.0-only

//! A job is replayed with the nodes, cores and GPUs that it had, however its history spells them.

use killbot_sim::cluster::Cluster;
use killbot_sim::policy::Policy;
use killbot_sim::replay::{Config, Discipline, replay};
use killbot_sim::trace::{ReadOptions, Trace, TraceJob};
use killbot_sim::workload::Job;

fn read(text: &str) -> Result<Trace, String> {
    Trace::read(text.as_bytes(), &ReadOptions::default()).map_err(|error| format!("{error:#}"))
}

fn job(text: &str) -> TraceJob {
    read(text).unwrap_or_else(|error| panic!("{text}: {error}")).jobs.remove(0)
}

fn size(job: &TraceJob) -> (u32, u32, u32) {
    (job.nodes.unwrap_or(0), job.cores.unwrap_or(0), job.gpus)
}

/// `L.` stands for `Resource_List.`.
fn pbs(pairs: &str) -> TraceJob {
    let pairs = pairs.replace("L.", "Resource_List.");
    job(&format!("03/01/2024 08:01:00;E;1.head;group=lab ctime=1 start=1 end=61 {pairs}"))
}

/// A record of LSF 10.1. Lists come with their lengths.
fn lsf(hosts: &str, extensions: &str, usage: &str, effective: &str, allocated: &str) -> TraceJob {
    let (before, between) = (r#""" "#.repeat(9), "0 ".repeat(53));
    job(&format!(
        r#""JOB_FINISH" "10.1" 61 1 5001 0 3 1 0 0 1 "ann" "work" {before}0 {hosts} {between}{extensions} {usage} 300 0 9 "{effective}" "" -1 "" -1 0 "" 0 0 "" 60 "run" 0 "" 0.0 0.0 0.0 0.0 0.0 {allocated} -1 0 0"#
    ))
}

fn table(headings: &str, cells: &str) -> String {
    format!("Submit|Elapsed|{headings}\n0|60|{cells}\n")
}

#[test]
fn pbs_and_torque() {
    for (pairs, expected) in [
        ("exec_host=a/0+a/1+b/0 L.ncpus=1 L.nodes=1:ppn=2+1:ppn=1", (2, 3, 0)),
        ("exec_host=a/0 L.ncpus=4 L.nodes=1:ppn=1", (1, 1, 0)),
        ("exec_host=a/0 L.ncpus=8 L.nodes=1", (1, 8, 0)),
        ("exec_host=n-1/0-3,8,10-11+n-2/0-15 L.ncpus=1", (2, 23, 0)),
        ("exec_host=a/0+b/0 exec_gpus=a-gpu/0-2+b-gpu/1", (2, 2, 4)),
        ("exec_host=a/0+b/0 L.nodes=2:ppn=1:gpus=4:exclusive_process", (2, 2, 8)),
        ("L.nodes=2:ppn=8:gpus=1+big:ppn=4:gpus=2#excl L.ncpus=1", (3, 20, 4)),
        ("L.procs=12", (0, 12, 0)),
        (
            "exec_host=a/0*4+b/0*4 exec_vnode=(a[0]:ncpus=2:ngpus=1+a[1]:ncpus=2)+(b:ncpus=4:ngpus=2)",
            (2, 8, 3),
        ),
        ("L.select=2:ncpus=8:ngpus=2+ncpus=1", (3, 17, 4)),
        ("L.nodect=2 L.ncpus=8 L.ngpus=2", (2, 8, 2)),
    ] {
        assert_eq!(size(&pbs(pairs)), expected, "{pairs}");
    }
}

#[test]
fn a_pbs_jobs_bank_is_its_account_or_project_or_group() {
    for (pairs, bank) in [
        ("account=\"a b=c\" project=p", "a b=c"),
        ("project=p", "p"),
        ("project=_pbs_project_default", "lab"),
    ] {
        assert_eq!(pbs(&format!("{pairs} L.ncpus=1")).bank.as_deref(), Some(bank));
    }
}

#[test]
fn lsf_gpus_are_for_each_host_unless_they_say_otherwise() {
    let hosts = r#"3 "a" "2*b" "b""#;
    for (effective, gpus) in [
        ("select[ngpus>0] rusage[mem=9.00:ngpus_physical=2.00] span[ptile=3]", 4),
        ("rusage[ngpus_physical=2.00/task]", 8),
        ("rusage[ngpus_physical=3.00/job,mem=1]", 3),
        ("rusage[ngpus_excl_p=1.00]", 2),
        ("1*{rusage[mem=1]} + 3*{rusage[ngpus_physical=2.00/task]}", 6),
        ("select[ngpus>0] rusage[mem=9.00]", 0),
    ] {
        assert_eq!(size(&lsf(hosts, "0", "0", effective, "0")), (2, 4, gpus), "{effective}");
    }
    assert_eq!(lsf(hosts, r#"1 1042 "num=3:mode=shared""#, "0", "", "0").gpus, 6);
}

#[test]
fn lsf_gives_its_limit_and_allocation_after_the_usage_of_each_host() {
    let usage = r#"2 "a" 9 9 9 9 0 "b" 9 9 9 9 0"#;
    let job = lsf(r#"2 "a" "b""#, r#"1 1041 "0""#, usage, "", r#"2 "16*a" "16*b""#);
    assert_eq!((job.limit, size(&job)), (Some(300.0), (2, 32, 0)));
}

#[test]
fn a_table_gives_what_a_job_got_before_what_it_asked_for() {
    for (headings, cells, expected) in [
        ("ReqNodes|ReqCPUS|AllocTRES", "1|2|cpu=32,node=2", (2, 32, 0)),
        ("ReqTRES|AllocCPUS|NNodes", "cpu=2,node=1,gres/gpu=1|32|2", (2, 32, 1)),
        ("ReqCPUS|NNodes|AllocTRES", "4|1|", (1, 4, 0)),
        ("cpus_req|cpus_alloc|nodes|nodes_alloc", "1|16|n[1-2]|2", (2, 16, 0)),
        ("cpus_req|tres_req|tres_alloc", "2|1=2,4=2|1=32,2=8000,4=2,1001=0", (2, 32, 0)),
        ("tres_alloc|gres_alloc", "1=8,4=2,1001=4|gpu:4", (2, 8, 4)),
        ("gpus_req|gpus_alloc|cores", "1|4|8", (0, 8, 4)),
        ("gpus_req|gpus_alloc|cores", "1|0|8", (0, 8, 0)),
        ("AllocTRES|ReqGRES", "cpu=8,node=2|gpu:tesla:2", (2, 8, 4)),
        ("AllocTRES|ReqGRES", "cpu=8,node=2|PER_JOB:gpu:3", (2, 8, 3)),
        ("nodes|ppn|gpus_per_node", "2|8|2", (2, 16, 4)),
    ] {
        let trace = read(&table(headings, cells)).unwrap();
        assert_eq!((size(&trace.jobs[0]), trace.notes), (expected, vec![]), "{headings}");
    }
}

#[test]
fn a_size_that_a_table_leaves_in_doubt_is_pointed_out() {
    let error = read(&table("tres_alloc", "1=8,4=1,1001=2")).unwrap_err();
    assert!(
        error.contains("tres_alloc") && error.contains("whether resource 1001 is GPUs"),
        "{error}"
    );
    for (headings, note) in [
        ("nodes|cpus_req", "\"cpus_req\" has the cores that jobs asked for"),
        ("cores|gpu_cards", "\"gpu_cards\" is not read"),
    ] {
        assert!(read(&table(headings, "1|2")).unwrap().notes.concat().contains(note), "{headings}");
    }
}

#[test]
fn a_replay_adds_no_core_or_gpu_where_they_do_not_divide() {
    let trace = read(
        "id,submit,elapsed,nodes,cores,gpus\n1,0,60,2,17,3\n2,0,60,4,5,0\n3,0,60,3,46,1\n4,0,60,,5,2\n5,0,60,,7,4\n",
    )
    .unwrap();
    let cluster = Cluster { nodes: 4, cores: 16, gpus: 4 };
    for (discipline, separate_lists) in
        [(Discipline::Fcfs, false), (Discipline::Easy, false), (Discipline::Easy, true)]
    {
        let config = Config { discipline, separate_lists, ..Config::new(cluster, Policy::Minkill) };
        let jobs = trace.jobs.iter().enumerate().map(|(number, job)| Job::new(number, job));
        let mut runs = Vec::new();
        replay(jobs, &config, |run| runs.push(run)).unwrap();
        assert_eq!(runs.len(), trace.jobs.len());
        for run in runs {
            let nodes = trace.jobs[run.job.number].nodes.map_or(0, |_| run.shares.len() as u32);
            assert_eq!(
                (nodes, run.size().cores, run.size().gpus),
                size(&trace.jobs[run.job.number])
            );
        }
    }
}

#[test]
fn part_of_a_node_in_slurms_json_is_one_node() {
    let time = r#""time": {"submission": 1, "start": 1, "end": 9}"#;
    let text =
        format!(r#"{{"job_id": 1, "allocation_nodes": 0.5, "required": {{"CPUs": 2}}, {time}}}"#);
    assert_eq!(size(&job(&text)), (1, 2, 0));
}
