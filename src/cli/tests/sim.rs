//! `flux killbot sim` as a user runs it, on workloads small enough to work out on paper.

use std::io::Write;
use std::process::{Command, Output, Stdio};

use serde_json::{Value, json};

/// On four nodes: three standby jobs fill them, and after an hour a normal job wants one.
const FULL: &str = "\
id,submit,elapsed,limit,nodes,queue,bank
old,0,3900,3900,1,standby,a:x
wide,1800,8h,9h,2,standby,a:x
young,3000,8h,9h,1,standby,b:x
urgent,3600,1h,1h,1,batch,a:y
";
const ON_FOUR_NODES: &str =
    "--nodes=4 --cores=10 --standby-queue=standby --exit-delay=0 --kill-after=0";

fn sim(trace: &str, options: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_flux-killbot"));
    command.arg("sim").args(options.split_whitespace());
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    // A command that refuses its options never reads its input.
    let _ = child.stdin.take().unwrap().write_all(trace.as_bytes());
    child.wait_with_output().unwrap()
}

fn stdout(trace: &str, options: &str) -> String {
    let output = sim(trace, options);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn figures(trace: &str, options: &str) -> Value {
    serde_json::from_str(&stdout(trace, &format!("--json --list-kills {options}"))).unwrap()
}

/// The victims, the core-hours lost to two places, and the normal job's wait to the second.
fn summary(trace: &str, options: &str) -> (Vec<String>, f64, f64) {
    let figures = figures(trace, &format!("{ON_FOUR_NODES} {options}"));
    let kills = figures["kills"].as_array().unwrap().iter();
    let policy = figures["policies"].as_object().unwrap().values().next().unwrap();
    let number = |key: &str| policy[key].as_f64().unwrap();
    let victims = kills.map(|kill| kill["victim"].as_str().unwrap().to_owned()).collect();
    (
        victims,
        (number("lost_core_hours") * 100.0).round() / 100.0,
        number("mean_wait_seconds").round(),
    )
}

#[test]
fn each_setting_has_its_effect() {
    let cases: [(&str, &[&str], f64, f64); 12] = [
        ("", &["young"], 1.67, 0.0),
        ("--handler=none", &[], 0.0, 300.0),
        ("--handler=overkill", &["old", "wide", "young"], 21.67, 0.0),
        ("--dry-run", &[], 0.0, 300.0),
        ("--patience=auto --max-patience=1m", &["young"], 1.67, 0.0),
        ("--patience=6m", &[], 0.0, 300.0),
        ("--scope=facility --set max-kills=5", &["wide"], 10.0, 0.0),
        ("--preemptible-after=40m", &["old"], 10.0, 0.0),
        ("--grace=2m", &["young"], 2.0, 120.0),
        ("--grace=2m --checkpoint-on-warning=1m", &["young"], 0.0, 60.0),
        ("--grace=2m --checkpoint-on-warning=3m", &["young"], 2.0, 120.0),
        ("--checkpoint-every=59m", &["old"], 0.17, 0.0),
    ];
    for (options, victims, lost, wait) in cases {
        let victims = victims.iter().map(|&name| name.into()).collect();
        assert_eq!(summary(FULL, options), (victims, lost, wait), "{options}");
    }
}

#[test]
fn order_count_takes_one_dear_job_for_two_cheap_ones() {
    let trace = "id,submit,elapsed,nodes,queue\nwide,0,8h,2,standby\na,3500,8h,1,standby\nb,3500,8h,1,standby\nw,3600,1h,2,batch\n";
    assert_eq!(summary(trace, "").0, ["a", "b"]);
    assert_eq!(summary(trace, "--order=count").0, ["wide"]);
}

#[test]
fn a_queue_or_a_bank_takes_back_its_share_and_no_more() {
    let trace = "id,submit,elapsed,nodes,queue,bank,preemptible_after\n\
                 own,0,8h,2,qa,a,0\nlent,10,8h,2,qa,a,0\nback,600,1h,2,qb,b,0\nmore,700,1h,4,qb,b,0\n";
    for shares in
        ["queues.qa.share=50 --set=queues.qb.share=50", "banks.a.share=50 --set=banks.b.share=50"]
    {
        let kills = &figures(trace, &format!("--nodes=4 --cores=1 --set={shares}"))["kills"];
        let kills = kills.as_array().unwrap().iter();
        let kills =
            Vec::from_iter(kills.map(|it| json!([it["victim"], it["waiting_job"], it["verdict"]])));
        assert_eq!(kills, [json!(["lent", "back", "useful"])], "{shares}");
    }
    assert_eq!(figures(trace, "--nodes=4 --cores=1")["kills"], json!([]));
}

#[test]
fn a_dry_run_counts_what_it_would_kill() {
    let figures = figures(FULL, &format!("{ON_FOUR_NODES} --dry-run"));
    assert_eq!(figures["policies"]["minkill"]["dry_run_kills"], 1);
    assert_eq!(figures["policies"]["minkill"]["dry_run_lost_core_hours"], 6000.0 / 3600.0);
}

#[test]
fn kills_are_judged_by_where_and_when_the_waiting_job_starts() {
    let verdicts = |trace: &str| {
        let figures = figures(trace, &format!("{ON_FOUR_NODES} --handler=overkill"));
        ["kills", "futile_kills", "bypassed_kills"]
            .map(|key| figures["policies"]["overkill"][key].as_u64().unwrap())
    };
    assert_eq!(verdicts(FULL), [3, 0, 2]);
    assert_eq!(
        verdicts(
            "id,submit,elapsed,nodes,queue\nfirm,0,50,3,batch\na,0,1h,1,standby\nw,10,1h,2,batch\n"
        ),
        [1, 1, 0]
    );
}

#[test]
fn in_separate_lists_a_standby_job_passes_a_blocked_one_unless_it_has_a_reservation() {
    let trace = "id,submit,elapsed,limit,nodes,queue\nfirm,0,100,100,3,batch\nwide,10,50,50,4,batch\nlong,20,500,500,1,standby\n";
    let mean_wait = |options| summary(trace, &format!("--handler=none {options}")).2;
    assert_eq!(mean_wait(""), 45.0);
    assert_eq!(mean_wait("--separate-lists"), 255.0);
    assert_eq!(mean_wait("--separate-lists --scheduler=easy"), 45.0);
}

#[test]
fn an_epilog_delays_the_preemptor_and_is_not_lost_work() {
    let options = "--separate-lists --epilog=4m";
    let (victims, lost, wait) = summary(FULL, options);
    assert_eq!((victims, lost), (vec!["young".into()], 1.67));
    assert!(wait > 0.0 && wait <= 240.0, "{wait}");
    let options = format!("{ON_FOUR_NODES} {options}");
    let figures = figures(FULL, &options);
    assert_eq!(figures["kills"][0]["verdict"], "useful");
    assert_eq!(
        (&figures["separate_lists"], &figures["epilog_seconds"]),
        (&json!(true), &json!(240.0))
    );
    assert!(stdout(FULL, &options).contains("in separate lists, epilogs of up to 4m"));
}

#[test]
fn compare_gives_every_policy_and_marks_the_models() {
    let figures = figures(FULL, &format!("{ON_FOUR_NODES} --compare"));
    let policies = figures["policies"].as_object().unwrap();
    let named = |model: bool| {
        policies.keys().filter(|name| policies[*name]["model"] == model).collect::<Vec<_>>()
    };
    assert_eq!(named(false), ["minkill", "none", "onekill", "overkill"]);
    assert_eq!(named(true), ["kubernetes", "kueue", "slurm", "slurm-youngest"]);
    assert_eq!(figures["version"], 1);
    assert_eq!(policies["minkill"]["losses_by_bank"]["b:x"]["kills"], 1);
    assert!(stdout(FULL, &format!("{ON_FOUR_NODES} --compare")).contains("kueue (model)"));
}

#[test]
fn a_cluster_that_is_not_given_is_taken_from_the_trace() {
    let trace =
        "submit,start,end,nodes,cores,gpus\n0,0,100,2,16,4\n0,50,100,1,8,0\n0,100,200,1,4,0\n";
    assert_eq!(figures(trace, "")["cluster"], json!({"nodes": 3, "cores": 8, "gpus": 2}));
    assert!(stdout(trace, "").contains("--nodes=3 taken from the trace"));
    assert!(stdout(trace, "--nodes=1").contains("too large for the cluster: 1"));
}

#[test]
fn a_stray_early_row_does_not_shrink_the_cluster() {
    let rows = String::from_iter((0..40).map(|at| format!("{},1h,2\n", 9_000_000 + at * 600)));
    let nodes = |rows: String| {
        figures(&format!("submit,elapsed,nodes\n{rows}"), "")["cluster"]["nodes"].as_u64().unwrap()
    };
    let (clean, stray) = (nodes(rows.clone()), nodes(format!("0,1h,2\n{rows}")));
    assert!(clean >= 10 && clean.abs_diff(stray) <= 2, "{clean}, {stray}");
}

#[test]
fn priced_patience_loses_less_work() {
    let lost = |options| {
        let figures =
            figures("", &format!("--generate=1500 --nodes=20 --scheduler=easy {options}"));
        figures["policies"]["minkill"]["lost_core_hours"].as_f64().unwrap()
    };
    assert!(lost("--patience=auto --max-patience=8h") < lost(""));
}

#[test]
fn each_start_pays_the_set_up_time() {
    let trace =
        "id,submit,elapsed,nodes,queue\na,0,100,4,batch\nb,0,100,4,batch\nc,0,1,1,standby\n";
    assert_eq!((summary(trace, "").2, summary(trace, "--setup=20").2), (50.0, 60.0));
}

/// The parts of the idle time that are not nil, in core-seconds to the nearest ten.
fn account(trace: &str, options: &str) -> Value {
    let common = "--cores=1 --scheduler=easy --exit-delay=0 --kill-after=0 --standby-backlog=3";
    let rows = String::from_iter(trace.lines().zip(1..).map(|(row, id)| format!("{id},{row}\n")));
    let figures =
        figures(&format!("id,submit,elapsed,limit,nodes\n{rows}"), &format!("{common} {options}"));
    let policy = figures["policies"].as_object().unwrap().values().next().unwrap();
    let hours = |key: &str| policy["account"][key].as_f64().unwrap();
    assert_eq!(policy["harvest"], hours("kept") / hours("left_idle"));
    let keys = policy["account"].as_object().unwrap().keys().filter(|&key| key != "normal");
    let parts = keys.map(|key| (key.clone(), json!(10 * (360.0 * hours(key)).round() as u64)));
    Value::Object(parts.filter(|part| part.1 != 0).collect())
}

#[test]
fn all_the_idle_time_is_accounted_for() {
    assert_eq!(
        account("0,100,100,2\n1050,100,100,2\n", "--nodes=3"),
        json!({"left_idle": 2950, "kept": 1800, "lost": 100, "too_small": 1050})
    );
    assert_eq!(
        account("0,1000,1000,2\n0,10,10,3\n1000,50,5000,1\n", "--nodes=3"),
        json!({"left_idle": 1000, "before_reservation": 1000})
    );
    // The job is warned a grace and ten seconds before the gap ends.
    assert_eq!(
        account(
            "0,1000,1000,2\n0,10,10,3\n1000,4000,5000,1\n",
            "--nodes=3 --grace=3m --checkpoint-on-warning=2m --min-time=10m"
        ),
        json!({"left_idle": 1000, "kept": 810, "saving_and_restarting": 120, "before_reservation": 70})
    );
    let clash = "0,100,100,2\n700,100,100,2\n2000,1000,1000,1\n";
    assert_eq!(
        account(clash, "--nodes=2"),
        json!({"left_idle": 3600, "kept": 2000, "lost": 1400, "unfinished": 200})
    );
    assert_eq!(
        account(clash, "--nodes=2 --checkpoint-every=150"),
        json!({"left_idle": 3600, "kept": 3500, "lost": 50, "unfinished": 50})
    );
    assert_eq!(
        account(clash, "--nodes=2 --grace=3m --checkpoint-on-warning=2m"),
        json!({"left_idle": 3600, "kept": 3200, "saving_and_restarting": 240, "unfinished": 160})
    );
}

#[test]
fn alone_is_the_history_with_no_extra_jobs_and_no_preemption() {
    let plain = figures("", "--generate=200 --handler=none");
    let mut with = figures("", "--generate=200 --standby-backlog=5");
    assert!(plain["alone"].is_null() && plain["policies"]["none"]["harvest"].is_null());
    assert!(with["policies"]["minkill"]["harvest"].as_f64() > with["alone"]["harvest"].as_f64());
    let alone = with["alone"].as_object_mut().unwrap();
    alone.retain(|key, _| !["harvest", "account"].contains(&key.as_str()));
    alone.insert("model".into(), false.into());
    assert_eq!(with["alone"], plain["policies"]["none"]);
    assert!(with["kills"].to_string().contains("\"extra-"));
}

#[test]
fn skip_and_first_choose_a_part_of_a_history() {
    assert_eq!(figures(FULL, "--skip=1 --first=20m")["trace"]["jobs"], 2);
    assert_eq!(figures(FULL, "--first=50m")["trace"]["jobs"], 3);
}

/// A hundred days, on each of which a job of `first` queue has one node from midnight for two
/// hours, and a normal job wants it so many seconds later.
fn advice(first: &str, later: u32, options: &str) -> String {
    let day = |at: u32| format!("{at},2h,1,{first}\n{},1h,1,batch\n", at + later);
    let days = String::from_iter((0..100).map(|it| day(it * 86_400)));
    stdout(
        &format!("submit,elapsed,nodes,queue\n{days}"),
        &format!("--recommend --nodes=1 {options}"),
    )
}

#[test]
fn a_recommendation_says_when_preemption_does_not_pay() {
    let (idle, clash) =
        (advice("low", 7150, "--standby-queue=low"), advice("low", 600, "--standby-queue=low"));
    assert!(
        idle.contains("does not pay") && idle.ends_with("Recommended: no preemption.\n"),
        "{idle}"
    );
    assert!(
        clash.contains("Preemption pays") && clash.ends_with("the settings as given.\n"),
        "{clash}"
    );
    assert!(clash.contains("instead of 110 minutes"), "{clash}");
}

#[test]
fn a_recommendation_gives_jobs_that_save_a_grace_in_a_table_that_can_be_pasted() {
    let options = "--standby-backlog=2 --checkpoint-on-warning=2m";
    let text = advice("batch", 36_000, options);
    assert!(text.ends_with("[job-manager.killbot]\ngrace = \"3m\"\n"), "{text}");
    let found: Value =
        serde_json::from_str(&advice("batch", 36_000, &format!("{options} --json"))).unwrap();
    let (found, verdict) = (&found["recommendation"], found["verdict"].as_str().unwrap());
    assert_eq!(found["conclusion"], "pays");
    assert_eq!(found["trials"][found["choice"].as_u64().unwrap() as usize]["settings"], "grace=3m");
    assert!(verdict.contains("% more work"), "{verdict}");
}

#[test]
fn a_recommendation_warns_if_normal_jobs_pay_whatever_is_chosen() {
    let text = advice("batch", 36_000, "--standby-backlog=2 --exit-delay=1h");
    assert!(text.contains("only if it is worth longer waits"), "{text}");
}

#[test]
fn a_share_of_jobs_is_drawn_by_seed_and_called_synthetic() {
    let trace = format!("submit,elapsed,nodes\n{}", "0,60,1\n".repeat(1000));
    let drawn = |seed: u32| {
        figures(&trace, &format!("--nodes=1 --handler=none --standby-share=0.3 --seed={seed}"))
    };
    assert!((250..350).contains(&drawn(1)["trace"]["preemptible_jobs"].as_u64().unwrap()));
    assert_ne!(drawn(1)["policies"], drawn(2)["policies"]);
    assert!(drawn(1)["notes"].to_string().contains("synthetic"));
}

#[test]
fn names_stay_text_in_the_table_and_the_report() {
    let trace =
        FULL.replace("young", "\x1b[2J</title><b>").replace("b:x", "<script>alert(1)</script>");
    let path = format!("{}/names.html", env!("CARGO_TARGET_TMPDIR"));
    let table = stdout(&trace, &format!("{ON_FOUR_NODES} --list-kills --compare --report={path}"));
    let page = std::fs::read_to_string(path).unwrap();
    assert!(table.contains(r"\u{1b}[2J") && !table.contains('\x1b'));
    assert!(page.contains("&lt;script&gt;alert(1)") && page.contains("&lt;/title&gt;&lt;b&gt;"));
    for markup in ["<script", "<b>", "\x1b", "src=", "href=", "NaN"] {
        assert!(!page.contains(markup), "{markup}");
    }
    assert_eq!(page.matches("<svg").count(), 3);
}

#[test]
fn the_report_opens_with_a_verdict_in_plain_words() {
    let path = format!("{}/verdict.html", env!("CARGO_TARGET_TMPDIR"));
    stdout("", &format!("--generate=200 --standby-backlog=5 --compare --report={path}"));
    let page = std::fs::read_to_string(path).unwrap();
    let body = page.split_once("<body>").unwrap().1;
    let opening = body.split_once("<h2>").unwrap().0;
    assert!(opening.contains("more work") && opening.contains("would have waited"), "{opening}");
    let labels = body.replace("class=\"minkill", "").to_lowercase();
    for word in ["minkill", "futile", "bypassed", "harvest", "nan%"] {
        assert!(!labels.contains(word), "{word}");
    }
}

#[test]
fn a_mistake_gets_one_line_that_names_it() {
    for (options, cause) in [
        ("--standby-queue=stanby", "\"stanby\"; the trace has \"batch\", \"standby\""),
        ("--standby-share=30", "--standby-share must be from 0 to 1"),
        ("--epilog=400d", "--epilog is over the limit of one year"),
        ("--recommend", "needs a history of at least 100 jobs"),
        ("--standby-backlog=10001", "--standby-backlog must be at most 10000"),
        ("--standby-backlog=1 --backlog-time=1m", "ran for 1s to 1m"),
        ("--standby-backlog=1 --first=0", "not all submitted at once"),
        (
            "--checkpoint-on-warning=1 --checkpoint-share=50",
            "--checkpoint-share must be from 0 to 1",
        ),
        ("--skip=1d", "--skip leaves no job"),
        ("--set banks.a.share=60 --set banks.b.share=60", "add up to 120%"),
        ("--nodes=0", "--nodes must be from 1"),
        ("--grace=soon", "grace: \"soon\" is not a duration"),
        ("--set colour=red", "unknown setting \"colour\""),
        ("no-such-trace", "no-such-trace: No such file"),
        ("--report=no-such-folder/report.html", "cannot write the report to no-such-folder"),
    ] {
        let output = sim(FULL, options);
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(!output.status.success() && output.stdout.is_empty(), "{options}");
        assert!(message.contains(cause) && message.lines().count() == 1, "{message}");
    }
}
