//! A history gives the same jobs however it was saved, or an error that names line and cause.

use std::io::Write;

use flate2::{Compression, write::GzEncoder};
use killbot_sim::trace::{DateOrder, ReadOptions, Skipped, Trace, TraceJob};

const SACCT: &str = "\
JobID|User|Account|Partition|Submit|Start|End|Timelimit|NNodes|AllocTRES|JobName
7|ann|phys|batch|2024-03-01T08:00:00|2024-03-01T08:01:00|2024-03-01T09:01:00|1-00:00:00|2|cpu=16,node=2,gres/gpu=4|a
8|bob|bio|scavenge|2024-03-13T08:00:00|2024-03-13T08:00:00|2024-03-13T08:00:30|UNLIMITED|1|cpu=1,node=1|b
";
const SWF: &str = "\
; MaxProcs: 64
1 100 5 60 8 -1 -1 8 120 -1 1 3 4 -1 2 -1 -1 -1
2 130 0 -1 8 -1 -1 8 120 -1 5 3 4 -1 2 -1 -1 -1
3 160.5 -1 30 -1 -1 -1 4 -1 -1 1 -1 -1 -1 1 -1 -1 -1
";

fn read_with(text: impl AsRef<[u8]>, options: &ReadOptions) -> Result<Trace, String> {
    Trace::read(text.as_ref(), options).map_err(|error| format!("{error:#}"))
}

fn read(text: impl AsRef<[u8]>) -> Trace {
    read_with(text, &ReadOptions::default()).unwrap()
}

fn error(text: &str) -> String {
    read_with(text, &ReadOptions::default()).unwrap_err()
}

fn sacct_as_csv() -> String {
    SACCT
        .replace("|cpu", "|\"cpu")
        .replace("=4|", "=4\"|")
        .replace("=1|b", "=1\"|b")
        .replace('|', ",")
}

#[test]
fn sacct_gives_every_field() {
    let jobs = read(SACCT).jobs;
    let first = TraceJob {
        id: "7".into(),
        submit: 0.0,
        wait: Some(60.0),
        runtime: 3600.0,
        limit: Some(86_400.0),
        nodes: Some(2),
        cores: Some(16),
        gpus: 4,
        user: Some("ann".into()),
        bank: Some("phys".into()),
        partition: Some("batch".into()),
        ..TraceJob::default()
    };
    assert_eq!(jobs[0], first);
    assert_eq!((jobs[1].submit, jobs[1].runtime, jobs[1].limit), (12.0 * 86_400.0, 30.0, None));
}

#[test]
fn a_table_as_people_save_it_gives_the_same_jobs() {
    let lines: Vec<&str> = SACCT.lines().collect();
    let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
    gzip.write_all(SACCT.as_bytes()).unwrap();
    let utf16 = format!("\u{feff}{SACCT}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let step = lines[1].replacen('7', "7.0", 1);
    let variants: [(&str, Vec<u8>); 21] = [
        ("CRLF", SACCT.replace('\n', "\r\n").into()),
        ("BOM", format!("\u{feff}{SACCT}").into()),
        ("UTF-16", utf16),
        ("gzip", gzip.finish().unwrap()),
        ("semicolons", SACCT.replace('|', ";").into()),
        ("tabs", SACCT.replace('|', "\t").into()),
        ("commas", sacct_as_csv().into()),
        ("letter case", SACCT.replace(lines[0], &lines[0].to_uppercase()).into()),
        ("space in dates", SACCT.replace("T0", " 0").into()),
        (
            "month first",
            SACCT.replace("2024-03-01T", "3/1/2024 ").replace("2024-03-13T", "3/13/2024 ").into(),
        ),
        (
            "day first",
            SACCT.replace("2024-03-01T", "1/3/2024 ").replace("2024-03-13T", "13/3/2024 ").into(),
        ),
        ("blank rows", SACCT.replace('\n', "\n\n|||\n").into()),
        ("title", format!("Jobs, users, and nodes in March\n\n{SACCT}").into()),
        ("steps", format!("{SACCT}{step}\n").into()),
        ("extra column", SACCT.replace('\n', "|x\n").into()),
        ("sacct -p", SACCT.replace('\n', "|\n").into()),
        ("unsorted", [lines[0], lines[2], lines[1]].join("\n").into()),
        ("saved twice", SACCT.repeat(2).into()),
        ("float ids", SACCT.replace("\n7|", "\n7.0|").replace("\n8|", "\n8.0|").into()),
        ("total", format!("{SACCT}Total||||||||3||\n").into()),
        ("odd name", SACCT.replace("|a\n", "|\"a|b\n").into()),
    ];
    for (name, text) in variants {
        let trace = read_with(text, &ReadOptions::default());
        assert_eq!(trace.map(|trace| trace.jobs), Ok(read(SACCT).jobs), "{name}");
    }
}

#[test]
fn a_table_without_a_header_needs_its_fields() {
    let (header, body) = SACCT.split_once('\n').unwrap();
    assert!(error(body).contains("--fields"));
    let options =
        ReadOptions { fields: header.split('|').map(Into::into).collect(), ..Default::default() };
    assert_eq!(read_with(body, &options).unwrap().jobs, read(SACCT).jobs);
}

#[test]
fn a_date_that_could_be_two_days_needs_its_order() {
    let text = "submit,elapsed,nodes\n01/02/2024 00:00,5,1\n02/02/2024 00:00,5,1\n";
    assert!(error(text).starts_with("line 2: \"01/02/2024 00:00\" could have"), "{}", error(text));
    for (order, days) in [(DateOrder::DayFirst, 1.0), (DateOrder::MonthFirst, 31.0)] {
        let options = ReadOptions { date_order: Some(order), ..Default::default() };
        assert_eq!(read_with(text, &options).unwrap().jobs[1].submit, days * 86_400.0);
    }
}

#[test]
fn skipped_rows_are_counted_by_reason() {
    let trace = read(
        "id,submit,start,end,nodes\n1,0,0,9,1\n\n2,0,None,9,1\n3,0,1,Unknown,1\n4,0,,,1\n5,0,3,3,1\n",
    );
    let skipped = |rows, first_line| Skipped { rows, first_line };
    let expected = [
        ("never started", skipped(2, 4)),
        ("still running", skipped(1, 5)),
        ("ran for no time", skipped(1, 7)),
    ];
    assert_eq!(trace.skipped, expected.into());
    assert_eq!(trace.jobs.len(), 1);
}

#[test]
fn swf_takes_minus_one_as_unknown() {
    let trace = read(SWF);
    let facts = |job: &TraceJob| (job.submit, job.wait, job.runtime, job.cores, job.limit);
    let expected =
        [(0.0, Some(5.0), 60.0, Some(8), Some(120.0)), (60.5, None, 30.0, Some(4), None)];
    assert_eq!(trace.jobs.iter().map(facts).collect::<Vec<_>>(), expected);
    assert_eq!(trace.jobs[0].queue.as_deref(), Some("2"));
    assert_eq!(trace.skipped["run time unknown"].first_line, 3);
    assert_eq!(trace.stated_cores, Some(64));
}

#[test]
fn a_pod_takes_whole_cores_and_gpus_on_one_node() {
    let text = "name,cpu_milli,num_gpu,gpu_milli,qos,creation_time,deletion_time,scheduled_time\np,3152,1,460,BE,10,100,40\n";
    let job = &read(text).jobs[0];
    assert_eq!(
        (&*job.id, job.nodes, job.cores, job.gpus, job.runtime),
        ("p", Some(1), Some(4), 1, 60.0)
    );
}

#[test]
fn flux_jobs_are_read_as_a_listing_or_one_by_one() {
    let ran = r#"{"jobid": "f2", "t_submit": 10, "t_run": 12, "t_cleanup": 42, "duration": 0.0,
        "nnodes": 1, "ncores": 2, "username": "ann", "bank": "x:y"}"#;
    let pending = r#"{"id": 9, "t_submit": 11, "nnodes": 1}"#;
    for text in [
        format!("{{\"jobs\": [{ran},\n{pending}]}}"),
        format!("[{ran},\n{pending}]"),
        format!("{ran}\n{pending}"),
    ] {
        let trace = read(&text);
        let job = &trace.jobs[0];
        assert_eq!((&*job.id, job.runtime, job.limit, job.cores), ("f2", 30.0, None, Some(2)));
        assert_eq!(trace.skipped["never started"], Skipped { rows: 1, first_line: 3 });
    }
}

#[test]
fn bad_input_names_its_line_and_cause() {
    let long_line = format!("submit,elapsed,nodes\n{}", "9".repeat(2 << 20));
    let cases = [
        ("submit,elapsed,nodes\n0,long,1\n", "line 2: elapsed \"long\": not a duration"),
        (
            &SACCT.replace("03-13T08:00:30", "03-32T08:00:30"),
            "line 3: End \"2024-03-32T08:00:30\": not a date",
        ),
        (&SACCT.replace("|UNLIMITED", ""), "line 3: too few fields: 10, for 11 columns"),
        (&SACCT.replace("Submit", "Other"), "line 1: no column gives the submit time"),
        (&SWF.replace("160.5", "x\x1b"), "line 4: submit time \"x\\u{1b}\": not a number"),
        (&SWF.replace("120 -1 1 3", "1 3"), "line 2: 16 fields, but an SWF job has 18"),
        ("submit,elapsed,nodes\n\n0,5,1.5\n", "line 3: nodes \"1.5\": not a whole number"),
        ("submit,elapsed,nodes\n0,1e10,1\n", "line 2: the run time is over the limit"),
        ("submit,elapsed,nodes,Nodes\n0,1,1,2\n", "line 1: two columns are called \"nodes\""),
        (
            "submit,elapsed,nodes\n0,0,1\n",
            "the trace has no job that ran; 1 skipped: ran for no time",
        ),
        (
            "{\"jobs\": [\n{\"t_submit\": 1},\n{\"t_submit\": \"x\"}]}",
            "line 3: not the output of `flux jobs --json`: invalid type",
        ),
        (
            "submit,elapsed,nodes\n43674,5,1\n43674.5,5,1\n",
            "line 3: \"43674.5\" looks like a spreadsheet",
        ),
        (&long_line, "line 2: longer than the limit"),
        (" \n", "the trace is empty"),
    ];
    for (text, expected) in cases {
        assert!(
            error(text).starts_with(expected),
            "{} does not start with {expected}",
            error(text)
        );
    }
}
