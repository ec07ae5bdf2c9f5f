#!/bin/sh
# SPDX-License-Identifier: LGPL-3.0-only
# shellcheck source-path=SCRIPTDIR disable=SC2016,SC2034 # sharness evaluates the tests
test_description='flux killbot check'
. "$(dirname "$0")/setup.sh"

# finds "PROBLEM..." [PATH]: exactly those, in any order, each with a remedy. The exit status agrees.
finds() {
	_codes=$1 && shift
	flux killbot check --json "$@" >found
	_exit=$? && jq -r '.findings[] | "\(.level) \(.code): \(.text) -- \(.remedy)"' found >out && cat out &&
		jq -e --arg codes "$_codes" '(.findings | map(select(.level == "problem").code) | sort)
			== ($codes | [scan("[a-z-]+")] | sort) and all(.findings[]; .remedy != "")' found &&
		test "$_exit" = "$(test -n "$_codes" && echo 1 || echo 0)"
}

# configure FILTER: changes the instance's configuration.
configure() {
	flux config get | jq "$1" | flux config load
}

test_expect_success 'with no instance, it finds nothing in the examples' '
	for example in "$KILLBOT_SOURCE"/docs/examples/*.toml; do
		finds "" "$example" && test_must_be_empty out || return
	done &&
	kb check "$example" && says "^No problem found.$"
'
test_expect_success 'and each mistake in a bad configuration' '
	finds "scheduler misplaced-setting misplaced-setting plugin-name not-listed bad-setting bad-setting
		bad-setting bad-setting handler plan-timeout not-preemptible short-grace guests-not-requeued
		default-over-cap not-preemptible open-tier no-such-queue no-accounting bad-shares" \
		"$SHARNESS_TEST_SRCDIR/configs/bad.toml" &&
	says "kill_after.* -- write kill-after" "patience: \"soon\" is not a duration" "move requeue to .*queues.NAME" \
		"move max-kills to .job-manager.killbot." "^note no-cap: .*stanby" "set queues.standby.grace" &&
	! kb check "$SHARNESS_TEST_SRCDIR/configs/bad.toml" && says "^Problem: " "^  Remedy: " "^20 problems found; 1 note.$"
'
test_expect_success 'a directory is read as Flux reads it, where the last plugins list wins' '
	mkdir conf.d && echo "job-manager.plugins = [{load = \"mf_priority.so\"}]" >conf.d/accounting.toml &&
	cp "$KILLBOT_SOURCE/docs/examples/standby.toml" conf.d/killbot.toml && finds list-replaced conf.d &&
	echo "job-manager.plugins = [{load = \"killbot.so\", conf = {grace = -1}}, {load = \"mf_priority.so\"},
		{load = \"killbot.so\"}]" >conf.d/last.toml && finds "bad-setting plugin-twice plugin-order" conf.d
'
test_expect_success 'a file that Flux cannot read, or that lacks the plugin, does not pass' '
	printf "\357\273\277" | cat - conf.d/killbot.toml >bom.toml && finds bad-file bom.toml && says "bom.toml:1.*byte-order" &&
	: >empty.toml && finds not-listed empty.toml && refuses "cannot read absent.toml" check absent.toml &&
	printf "[job-manager.killbot]\r\ngrace = 5\r\n" >part.toml && finds "" part.toml && says "^note not-listed"
'
test_expect_success 'before the load, it checks the instance and its configuration' '
	start_cluster simple 2 4 0 --conf=queues.low={} --conf=queues.high={} --conf=job-manager.killbot.kill-after=0 \
		--conf=policy.jobspec.defaults.system.queue=low --conf="job-manager.epilog.command=[\"sleep\", \"1\"]" &&
	flux queue start --all --quiet &&
	finds "" && says "^note not-loaded" && kb check && says "^Versions: flux-core [0-9]" "^Scheduler: sched-simple" &&
	configure ".\"job-manager\".killbot.grcae = 1" && finds bad-setting && says "write grace" &&
	configure "del(.\"job-manager\".killbot.grcae) | .\"job-manager\".plugins = [{load: \"/absent/killbot.so\"}]" &&
	finds no-plugin && configure ".\"job-manager\".plugins = [{load: \"$PLUGIN\"}]" &&
	as_guest 5001 refuses "only the instance owner" check
'
test_expect_success 'after it, a sound instance has no finding' '
	load && finds "" && test_must_be_empty out
'
test_expect_success 'it notes a pause, and load arguments that a restart would lose' '
	load max-kills=7 && flux killbot pause && finds "" && says "^note paused" "will lose max-kills=7 --" &&
	flux killbot resume
'
test_expect_success 'it finds the parts that are not installed' '
	mkdir -p alone/a/b/c/d && cp "$FLUX_CLI_PLUGINPATH/killbot.py" alone/a/b/c/d &&
	(FLUX_CLI_PLUGINPATH=$PWD/alone/a/b/c/d PYTHONPATH= && finds no-python-module) &&
	(export FLUX_CLI_PLUGINPATH=$PWD/alone FLUX_MODPROBE_PATH=$PWD/alone FLUX_MODPROBE_PATH_APPEND= &&
		finds no-cli-plugin && says "^note no-relay")
'
test_expect_success 'it sets the grace against the signals that jobs ask for' '
	submit -n1 --signal=USR1@10m && job=$(start -n1 $STANDBY --signal=USR1@5m) && load grace=1m &&
	finds short-grace && says "only 1m .*$job needs 5m -- set signal-grace to 5m" && load grace=5m && finds ""
'
test_expect_success 'and plan-timeout against the epilogs that it has seen' '
	configure ".exec.\"kill-timeout\" = \"0.1s\"" &&
	flux jobtap load perilog.so && job=$(start -n1) && flux cancel $job && await $job clean &&
	wait_until eval "flux jobs -nf inactive | grep $job" &&
	load grace=5m plan-timeout=0.9 && finds plan-timeout && says "of $job kept its nodes" &&
	flux jobtap remove perilog.so && load grace=5m
'
test_expect_success 'where there are guests, it finds a tier that is open to all, and a load that will not last' '
	load grace=5m queues.high.tier=1 && finds "" &&
	configure ".access.\"allow-guest-user\" = true | del(.\"job-manager\".plugins)" && finds "open-tier not-listed"
'
test_expect_success ACCOUNTING 'it finds flux-accounting loaded too late' '
	flux jobtap load mf_priority.so && finds "open-tier not-listed plugin-order" && flux jobtap remove mf_priority.so
'
test_expect_success FAULTS 'and a plugin that has stopped' '
	load_debug grace=5m && inject "{\"panic-in\": \"callback\"}" && submit -n1 && finds "trouble not-listed"
'
test_expect_success 'it knows the faults of the schedulers' '
	afresh grace=5m && flux module remove sched-simple && finds "scheduler not-listed" && says "no scheduler" &&
	flux module load sched-backfill && finds "scheduler not-listed" && says "allocate a job twice" &&
	flux module remove sched-backfill && flux module load sched-simple
'
test_expect_success FLUXION 'that of Fluxion too' '
	start_cluster fluxion 1 1 0 && finds "" && says "^note no-time-limit" &&
	configure ".policy.jobspec.defaults.system.duration = \"1h\"" && finds "" && omits no-time-limit
'
finish
