#!/bin/sh
# SPDX-License-Identifier: LGPL-3.0-only
# shellcheck source-path=SCRIPTDIR disable=SC2016,SC2034 # sharness evaluates the tests
test_description='The --requeue option, and warnings of what cannot work'
. "$(dirname "$0")/setup.sh"

# gives FILTER SUBCOMMAND [ARGUMENT...]: it holds for attributes.system. Warnings go to `err`.
gives() {
	_filter=$1 _subcommand=$2 && shift 2
	flux "$_subcommand" --dry-run "$@" >jobspec 2>err && jq -e ".attributes.system | $_filter" jobspec
}

# nothing_follows REASON SUBCOMMAND [OPTION...]
nothing_follows() {
	_reason=$1 && shift
	! gives true "$@" --requeue true && grep "refused: .*$_reason" err && gives ".killbot == null" "$@" true
}

ALL='.killbot == {requeue: 100, dependents: "follow"} and .shell.options.output.mode == "append"'

test_expect_success 'it sets requeue, following and appending, and takes no word of the command' '
	gives "$ALL" submit --requeue --output=x hostname && test_must_be_empty err &&
	gives "$ALL" submit --cc=1 --requeue true
'
test_expect_success 'it takes a count, and leaves what was set in so many words' '
	gives ".killbot == {requeue: 3, dependents: \"stay\"}" submit --requeue=3 -S killbot.dependents=stay true &&
	gives ".killbot == {requeue: 0}" submit --requeue=0 true && gives ".killbot == null" submit echo --requeue &&
	test_must_fail flux submit --dry-run --requeue=often true 2>err && grep "is not a count" err
'
test_expect_success 'flux batch takes it as a directive' '
	printf "#!/bin/sh\n# flux: --requeue\n# flux: -n1\ntrue\n" >script && gives "$ALL" batch script &&
	test_must_be_empty err
'
test_expect_success 'output is appended however the requeue is asked for, and only a wish to truncate is warned of' '
	gives ".shell.options.output.mode == \"append\"" submit -S killbot.requeue=1 --output=fixed true &&
	test_must_be_empty err && gives true submit --requeue -o output.mode=truncate --output=fixed true &&
	grep "truncate .fixed." err
'
test_expect_success 'a batch job that is to be signalled is warned where there is no relay' '
	printf "#!/bin/sh\ntrue\n" >script &&
	gives true batch -N2 --preemptible --signal=USR1@60 script && test_must_be_empty err &&
	(export FLUX_MODPROBE_PATH=$PWD FLUX_MODPROBE_PATH_APPEND= &&
		gives true batch -N2 --preemptible --signal=USR1@60 script && grep "relay is not installed" err &&
		gives true batch -N2 --preemptible --signal=USR1@60 -S killbot.signal=none script && test_must_be_empty err)
'
test_expect_success 'a preemptible job that runs flux killbot resumable is given a signal' '
	gives ".killbot.signal == \"USR1\"" batch -n1 --preemptible --wrap flux killbot resumable true &&
	gives ".killbot.signal == \"TERM\"" submit --preemptible -S killbot.signal=TERM flux killbot resumable true &&
	gives ".killbot == null" submit flux killbot resumable true
'
test_expect_success 'the defaults of a queue count, a warning comes once, and the jobs are accepted' '
	start_cluster simple 2 4 0 "--conf=queues.s={}" --conf=policy.jobspec.defaults.system.queue=s &&
	load queues.s.preemptible-after=0 queues.s.signal=USR1 queues.s.requeue=2 grace=0 &&
	gives true batch -N2 script && grep "gives no grace" err &&
	load queues.s.preemptible-after=0 queues.s.signal=USR1 queues.s.requeue=2 &&
	submit --cc=1-3 -o output.mode=truncate --output=fixed >ids 2>err && has_lines 3 ids && has_lines 1 err &&
	gives ".killbot.requeue == 2 and .shell.options.output.mode == \"append\"" submit true
'
test_expect_success 'where nothing can follow, it is refused with the reason and the default is not applied' '
	mkfifo pipe && exec 8<>pipe &&
	nothing_follows "waitable job" submit --flags=waitable && nothing_follows "waitable job" submit --cc=1 --flags=debug,waitable &&
	nothing_follows "use flux batch" alloc -n1 && nothing_follows "a pty" run -o pty.interactive &&
	nothing_follows "piped input" run <&8 && nothing_follows "piped input" run --input=0 <&8 &&
	gives ".killbot.requeue == 2" run --input=script true <&8 && gives ".killbot.requeue == 2" run true <script
'
test_expect_success 'a Python program that applies the options of flux submit gets no default' '
	flux python -c "
import flux.job
spec = flux.job.JobspecV1.from_command([\"true\"]).apply_options(prog=\"submit\")
assert \"killbot\" not in spec.attributes[\"system\"]"
'
test_expect_success 'a job that saves on a signal has its whole grace for its slowest task, within a batch job too' '
	load grace=2m && timeout=".shell.options.\"exit-timeout\"" && signalled="--preemptible -S killbot.signal=USR1" &&
	gives "$timeout == 120" submit $signalled true && gives "$timeout == null" submit --preemptible true &&
	gives "$timeout == 5" submit $signalled -o exit-timeout=5 true &&
	gives "$timeout == \"none\" and .environment.FLUX_KILLBOT_GRACE == \"120\"" batch -n1 $signalled --wrap true &&
	(export FLUX_KILLBOT_GRACE=120 && gives "$timeout == 120" run true) &&
	load grace=10 && gives "$timeout == null" submit $signalled true
'
test_expect_success 'a command asks the plugin once, however many jobs it submits' '
	FLUX_HANDLE_TRACE=1 submit --cc=1-20 --urgency=hold >ids 2>trace && has_lines 20 ids &&
	test "$(grep -c "> .*job-manager.killbot" trace)" = 1
'
test_expect_success 'where Flux no longer waits as it did, the requeue is refused' '
	mkdir changed && echo "import flux.job; del flux.job.JobWatcher._event_watch_cb" >changed/flux-submit.py &&
	cat "$(flux config builtin exec_path)/flux-submit.py" >>changed/flux-submit.py &&
	test_must_fail flux python changed/flux-submit.py --dry-run --requeue --wait true 2>err &&
	grep "has changed how flux submit waits" err && flux python changed/flux-submit.py --dry-run --requeue true
'
test_expect_success 'flux bulksubmit takes it' '
	job=$(flux bulksubmit --requeue=4 --urgency=hold echo ::: a) &&
	satisfies ".attributes.system.killbot.requeue == 4" flux job info $job jobspec
'
finish
