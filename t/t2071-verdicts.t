#!/bin/sh
# SPDX-License-Identifier: LGPL-3.0-only

# shellcheck source-path=SCRIPTDIR disable=SC2016,SC2034 # sharness evaluates the tests
test_description='What came of each kill: log, report, status and the metrics against the eventlogs'
. "$(dirname "$0")/setup.sh"

# An epilog or housekeeping that lasts for as long as a file names its job.
cat >blocker <<-'EOT'
	#!/bin/sh
	id=$(flux job id "$FLUX_JOB_ID")
	while test -e "$1/block.$id"; do sleep 0.2; done
EOT
chmod +x blocker
BLOCKER="[\"$PWD/blocker\", \"$PWD\"]"

block() {
	touch "block.$(dec "$1")"
}

unblock() {
	rm "block.$(dec "$1")"
}

# anew [KEY=VALUE...]: no job, and a log and counters that start together.
anew() {
	rm -f block.* && afresh && unload && flux kvs unlink -Rf killbot && load "$@"
}

# kill_slowly: of two nodes one is $firm's, and the other is in $victim's epilog for $preemptor.
kill_slowly() {
	anew "$@" && firm=$(start -N1) && victim=$(start -N1 "$STANDBY") && block "$victim" &&
		preemptor=$(submit -N1) && is_preempted "$victim" && await "$victim" epilog-start
}

# took_nodes JOB OTHER: the job has started, on the node that the other had.
took_nodes() {
	starts "$1" && _ranks=$(flux job info "$2" R | jq -e '.execution.R_lite[0].rank') &&
		satisfies ".execution.R_lite[0].rank == $_ranks" flux job info "$1" R
}

never_ran() {
	await "$1" clean && events "$1" 'all(.name != "alloc")'
}

# is_judged VERDICT: waits for it. It is $victim's only one, and its mark names the same preemptor.
is_judged() {
	on_record ".jobs == [$(dec "$victim")]" &&
		satisfies "map(select(.verdict) | [.verdict, .id.waiter]) == [[\"$1\", $(dec "$preemptor")]]" \
			as_list flux killbot log --json "$victim" &&
		events "$victim" "any(.context.what == \"preempted\" and .context.for == $(dec "$preemptor"))" &&
		kb log && says " $1 +$victim +$preemptor "
}

# all_count KILLS FUTILE NEEDLESS DIVERTED UNJUDGED FINISHED: in every form of output.
all_count() {
	for _job in $(flux killbot log --json | sed -n 's/.*"victim":{"job":\([0-9]*\).*/\1/p'); do
		flux job eventlog --format=json "$_job" || return
	done >eventlogs &&
		jq -se "map(.context.what) | (map(select(. == \"preempted\")) | length) == $1 + $6
			and (map(select(. == \"finished\")) | length) == $6" eventlogs &&
		answers ".history.total | [.killed, .futile, .needless, .diverted, .unknown, .finished]
			== [$1, $2, $3, $4, $5, $6]" report &&
		kb report --by=user && says "^$1 kills? \($2 futile" " $4 diverted .*, $3 needless, $5 unknown" \
		"^$(id -un) +$1 +$2 .* $3 +$4 +$5 +$6 +0 +0 +[0-9.]+$" &&
		answers ".counters | [.kills, .\"futile-kills\", .\"needless-kills\", .\"diverted-kills\",
			.\"unjudged-kills\", .\"finished-in-grace\"] == [$1, $2, $3, $4, $5, $6]" status &&
		kb status && says "^ +$2 +$3 +$4 +$5 +$6$" &&
		kb status --prometheus && says "_killbot_kills_total $1$" "_futile_kills_total $2$" \
		"_needless_kills_total $3$" "_diverted_kills_total $4$" "_unjudged_kills $5$" \
		"_finished_in_grace_total $6$"
}

# until_told STATUS [OPTION...]: a real standby job, which exits once the file `go.STATUS` exists.
until_told() {
	_exit=$1 && shift && rm -f "go.$_exit" &&
		flux submit --wait-event=start -N1 "$STANDBY" "$@" \
			sh -c "until test -e go.$_exit; do sleep 0.2; done; exit $_exit"
}

test_expect_success 'a kill has no verdict while its epilog lasts' '
	start_cluster simple 2 4 0 "--conf=job-manager.epilog.command=$BLOCKER" &&
	flux jobtap load perilog.so && kill_slowly && on_record ".event == \"kill\"" &&
	all_count 1 0 0 0 1 0
'
test_expect_success 'it is useful when the preemptor takes the node' '
	unblock $victim && took_nodes $preemptor $victim && is_judged useful && all_count 1 0 0 0 0 0
'
test_expect_success 'it is futile if the preemptor has left, and only a standby job takes the node' '
	kill_slowly && flux cancel $preemptor && never_ran $preemptor &&
	backlog=$(submit -N1 $STANDBY) && unblock $victim && took_nodes $backlog $victim &&
	is_judged futile && all_count 1 1 0 1 0 0
'
test_expect_success 'it is needless if the preemptor starts elsewhere' '
	kill_slowly && flux cancel $firm && took_nodes $preemptor $firm && unblock $victim &&
	is_judged needless && all_count 1 0 1 0 0 0
'
test_expect_success 'it is diverted if another normal job takes the node' '
	kill_slowly && other=$(submit -N1) && flux cancel $preemptor && never_ran $preemptor &&
	unblock $victim && took_nodes $other $victim && is_judged diverted && all_count 1 0 0 1 0 0
'
test_expect_success 'an epilog that outlasts plan-timeout makes it futile' '
	kill_slowly plan-timeout=1 && is_judged futile && is_pending $preemptor && all_count 1 1 0 1 0 0
'
test_expect_success 'it is unknown if the plugin is removed first' '
	kill_slowly && unload && is_judged unknown && load &&
	unblock $victim && took_nodes $preemptor $victim &&
	answers ".history.total | .killed == 1 and .unknown == 1 and .diverted == 0" report
'
test_expect_success 'housekeeping is waited for, with no plan open' '
	rm -f block.* &&
	start_instance simple --test-size=2 "--conf=job-manager.housekeeping.command=$BLOCKER" && load &&
	victim=$(until_told 0) && block $victim &&
	preemptor=$(flux submit -N2 true) && is_preempted $victim && await $victim clean &&
	flux cancel $preemptor && never_ran $preemptor &&
	slow=$victim slow_preemptor=$preemptor &&
	# The verdict on a later kill shows that enough time has passed.
	victim=$(until_told 0) && block $victim &&
	preemptor=$(flux submit -N2 true) && is_preempted $victim &&
	flux cancel $preemptor && never_ran $preemptor && unblock $victim && is_judged futile &&
	all_count 2 1 0 1 1 0 &&
	victim=$slow preemptor=$slow_preemptor &&
	other=$(flux submit -N2 true) && unblock $victim && starts $other && is_judged diverted
'
test_expect_success 'a job that finishes during its grace is no kill, and loses nothing' '
	anew grace=1h max-kills=1 && victim=$(until_told 0 -S killbot.requeue=1) &&
	preemptor=$(submit -N2) && is_warned $victim && touch go.0 &&
	await $victim finish -m status=0 && starts $preemptor && on_record ".outcome == \"started\"" &&
	events $victim "all(.context.severity != 0) and any(.context.what == \"preempted\" and .context.early)" &&
	all_count 0 0 0 0 0 1 && says "_lost_core_seconds_total 0$" &&
	answers ".history.total | .\"lost-core-hours\" == 0 and .caused == 0" report &&
	kb log && says " finish +$victim +$preemptor " && omits " kill " " useful " &&
	kb why $victim && says "finished by itself" && omits "was preempted"
'
test_expect_success 'it is not run again, and leaves max-kills untouched' '
	flux killbot wait $victim && test_must_fail flux job info $victim killbot &&
	flux cancel --all && flux queue drain &&
	victim=$(until_told 3) && preemptor=$(submit -N2) && is_warned $victim
'
test_expect_success 'one that fails during its grace is a kill' '
	touch go.3 && await $victim finish -m status=768 && starts $preemptor &&
	is_judged useful && all_count 1 0 0 0 0 1
'

finish
