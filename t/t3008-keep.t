#!/bin/sh
# SPDX-License-Identifier: LGPL-3.0-only
# shellcheck source-path=SCRIPTDIR disable=SC2016,SC2034 # sharness evaluates the tests
test_description='flux killbot once and resumable'
. "$(dirname "$0")/setup.sh"

command -v dmtcp_launch >/dev/null && test_set_prereq DMTCP
test "$(id -u)" = 0 && test_set_prereq ROOT

# counts_past N
counts_past() {
	test -e "$WORK/count" && test "$(wc -l <"$WORK/count")" -gt "$1"
}

# resumable SCRIPT: submits the counter. The script runs first, in each run.
resumable() {
	flux submit -n1 --cwd="$WORK" --output=out "$STANDBY" --requeue \
		sh -c "$1; exec flux killbot resumable ../counter"
}

# listening JOB: the addresses, as /proc has them, on which its processes listen.
listening() {
	_wrapper=$(flux job hostpids "$1" | cut -d: -f2) &&
		_inodes=$(for _pid in $_wrapper $(cat /proc/"$_wrapper"/task/*/children); do
			readlink /proc/"$_pid"/fd/*
		done | sed -n 's/^socket:\[\(.*\)\]/\1/p') &&
		awk '$4 == "0A" { print $2, $10 }' /proc/net/tcp* | grep -wF "$_inodes" | cut -d" " -f1
}

is_gone() {
	! readlink /proc/[0-9]*/cwd 2>/dev/null | grep -qxF "$WORK"
}

test_expect_success 'an ensemble skips the members that had succeeded, and not one that had only saved' '
	start_instance simple --test-size=2 && load && in_new ensemble && touch ensemble/go &&
	printf "%s\n" "#!/bin/sh" "echo \$1 >>runs; test \$1 != 3 || exec ./task" >ensemble/member &&
	chmod +x ensemble/member &&
	job=$(submit_batch -n1 --requeue "$KILLBOT_SOURCE/docs/examples/ensemble.sh" 5 ./member) &&
	appear ready.0 && warn $job && stopped_early $job && flux killbot wait $job &&
	test "$(xargs <ensemble/runs)" = "1 2 3 3 4 5"
'
test_expect_success 'the tasks of a member run again together, unless all had succeeded' '
	in_new tasks && job=$(flux submit -N2 --cwd=tasks $STANDBY --requeue sh -c "
		flux killbot once sh -c \"echo a >>runs\"
		flux killbot once sh -c \"echo b >>runs; test \\\$FLUX_TASK_RANK = 0\"
		test -e up.\$FLUX_TASK_RANK || { touch up.\$FLUX_TASK_RANK; sleep 600; }") &&
	appear up.0 up.1 && warn $job && flux killbot wait $job && test "$(sort tasks/runs | xargs)" = "a a b b b b"
'
test_expect_success 'a command that could be taken for another is refused, but one that failed may be tried again' '
	test_must_fail flux run sh -c "flux killbot once true && flux killbot once true" 2>err && grep -e --name err &&
	test_expect_code 3 flux run sh -c "flux killbot once --name=a true && flux killbot once --name=b true &&
		for try in 1 2; do flux killbot once sh -c \"exit 3\"; done"
'
test_expect_success 'bad input is named' '
	refuses "not running in a job" once true &&
	test_must_fail flux run flux killbot once ./absent 2>err && grep "cannot run ./absent" err &&
	test_must_fail flux run flux killbot once --dir=/dev/null true 2>err && grep "give another --dir" err &&
	test_must_fail flux run env PATH=/nowhere "$KILLBOT_BUILD/flux-killbot" resumable true 2>err &&
	grep "install DMTCP" err
'
test_expect_success DMTCP 'a program that cannot save is saved, and resumed' '
	cc -o counter "$SHARNESS_TEST_SRCDIR/scripts/counter.c" && in_new saved &&
	first=$(resumable "test \$(flux killbot restarts) != 2 || ulimit -f 16384") &&
	wait_until counts_past 5 && warn $first && await $first finish -m status=$((75 << 8)) && has_kept $first "> 0" &&
	second=$(successor $first) && wait_until counts_past $(($(wc -l <saved/count) + 5))
'
test_expect_success DMTCP,ROOT 'it listens only on the loopback address, and only to its user' '
	address=$(listening $second) && test "${address%:*}" = 0100007F &&
	ask="$(command -v dmtcp_command) --coord-host 127.0.0.1 --coord-port $((0x${address#*:})) --status" &&
	$ask | grep NUM_PEERS=2 && { setpriv --reuid=61999 $ask >out 2>&1 || true; } && cat out && omits NUM_PEERS=2
'
test_expect_success DMTCP 'a save that fails leaves the last one, from which it finishes' '
	warn $second && third=$(successor $second) && wait_until counts_past $(($(wc -l <saved/count) + 5)) &&
	warn $third && fourth=$(successor $third) && has_kept $third "== 0" && grep "was not saved" saved/out &&
	wait_until counts_past $(($(wc -l <saved/count) + 5)) && touch saved/enough && flux killbot wait $first &&
	seq $(wc -l <saved/count) | test_cmp - saved/count && grep "the child gave 42" saved/out &&
	test "$(grep -c begun saved/out)" = 1 && test -z "$(find saved -name "*.dmtcp*")"
'
test_expect_success DMTCP 'what DMTCP has to say of a failure is shown' '
	test_must_fail flux run flux killbot resumable ./absent 2>err && grep absent err
'
test_expect_success DMTCP 'a job that is killed leaves no process behind' '
	in_new killed && job=$(resumable true) && wait_until counts_past 0 &&
	flux job kill -s KILL $job && await $job clean && wait_until is_gone
'
finish
