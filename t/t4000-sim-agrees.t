#!/bin/sh
# shellcheck source-path=SCRIPTDIR disable=SC2016,SC2034 # sharness evaluates the tests
test_description='The simulator chooses the victims that the plugin chooses in Flux'
. "$(dirname "$0")/setup.sh"

# A scenario is played in Flux, and written down as a trace with the times that Flux gave it.
# Each job is a row of NAME NODES CORES GPUS CLASS BANK, with - for what it does not ask.

# cluster NODES CORES GPUS
cluster() {
	cluster_options="--nodes=$1 --cores=$2 --gpus=$3"
	# Like the simulator, this match policy fills the lowest nodes first.
	start_cluster "$scheduler" "$@" --conf=sched-fluxion-resource.match-policy=low
}

# scenario [KEY=VALUE...]: begins one, with these settings.
scenario() {
	settings=
	for _setting; do settings="$settings --set=$_setting"; done
	echo name,id >ids.csv
	echo id,nodes,cores,gpus,preemptible_after,bank,limit,elapsed,submit >trace.csv
	afresh "$@"
}

# row start|submit NAME NODES CORES GPUS CLASS [BANK]
row() {
	_how=$1 _name=$2 _n=$3 _c=$4 _g=$5 _class=$6 _bank=${7-}
	set --
	test "$_n" = - || set -- -N"$_n"
	test "$_c" = - || test "$_n" = - || set -- "$@" -n"$_n" -c$((_c / _n))
	test "$_c" = - || test "$_n" != - || set -- -n"$_c"
	test "$_g" = - || set -- "$@" -g$((_g / _n))
	test "$_class" = - || set -- "$@" -S preemptible-after="$_class"
	test -z "$_bank" || set -- "$@" -S bank="$_bank"
	last=$("$_how" "$@") &&
		echo "$_name,$last" >>ids.csv &&
		_event=$(test "$_how" = start && echo alloc || echo submit) &&
		_time=$(time_of "$last" ".name == \"$_event\"") &&
		echo "$_name,$_n,$_c,$_g,$_class,$_bank,2h,1h,$_time" >>trace.csv
}

runs() { row start "$@"; }
waits() { row submit "$@"; }

real_victims() {
	tail -n +2 ids.csv | while IFS=, read -r _name _id; do
		if events "$_id" 'any(.name == "exception" and .context.severity == 0)'; then
			echo "$_name"
		fi
	done | sort
}

# Later kills would be of resubmitted jobs, which Flux was not asked for.
simulated_victims() {
	# shellcheck disable=SC2086 # options are words
	flux killbot sim trace.csv $cluster_options --scheduler="$discipline" --exit-delay=0 \
		--kill-after=0 $settings --list-kills --json >sim.json &&
		jq -r '.kills[] | select(.at_seconds < 1800).victim' sim.json | sort
}

# both_end [NAME...]: once Flux has settled, it and the simulator have ended just these.
both_end() {
	for _name; do echo "$_name"; done | sort >expected &&
		real_victims >real && test_cmp expected real &&
		simulated_victims >simulated && test_cmp real simulated
}

# age_by SECONDS: the choice goes by run times, so some jobs must be that much older than others.
age_by() {
	sleep "$1"
}

for pair in fluxion:fcfs fluxion-easy:easy; do
	scheduler=${pair%:*} discipline=${pair#*:}

	test_expect_success FLUXION "$scheduler: of equal jobs, the youngest" '
		cluster 4 4 2 && scenario &&
		runs a 1 - - 0 && runs b 1 - - 0 && runs c 1 - - 0 && age_by 2 && runs d 1 - - 0 &&
		waits w 1 - - - && starts $last && both_end d
	'
	test_expect_success FLUXION "$scheduler: idle nodes count" '
		scenario &&
		runs a 1 - - 0 && age_by 2 && runs b 1 - - 0 &&
		waits w 3 - - - && starts $last && both_end b
	'
	test_expect_success FLUXION "$scheduler: nothing, if no set makes room" '
		scenario &&
		runs firm 2 - - - && runs a 1 - - 0 && runs b 1 - - 0 &&
		waits w 3 - - - && is_told $last "would not fit" && both_end
	'
	test_expect_success FLUXION "$scheduler: one job, with standby jobs queued ahead" '
		scenario &&
		runs firm 3 - - - && runs a 1 - - 0 && waits b 1 - - 0 && waits c 1 - - 0 &&
		waits w 1 - - - && starts $last && both_end a
	'
	test_expect_success FLUXION "$scheduler: one job for each of two that wait" '
		scenario &&
		runs a 1 - - 0 && runs b 1 - - 0 && age_by 4 && runs c 1 - - 0 && runs d 1 - - 0 &&
		waits v 1 - - - && first=$last && waits w 1 - - - && starts $first $last && both_end c d
	'
	# The rest try only the choice of victims, which does not depend on the queue policy.
	test "$discipline" = fcfs || continue
	test_expect_success FLUXION "$scheduler: a small old job before a wide young one" '
		scenario &&
		runs small 1 - - 0 && runs wide 3 - - 0 && age_by 4 &&
		waits w 1 - - - && starts $last && both_end small
	'
	test_expect_success FLUXION "$scheduler: one wide young job before two old ones" '
		scenario &&
		runs a 1 - - 0 && runs b 1 - - 0 && age_by 2 && runs wide 2 - - 0 &&
		waits w 2 - - - && starts $last && both_end wide
	'
	test_expect_success FLUXION "$scheduler: the jobs that free three cores on one node" '
		scenario &&
		runs firm0 1 1 - - && runs a 1 1 - 0 && runs b 1 2 - 0 &&
		runs firm1 1 2 - - && runs useless 1 2 - 0 && runs firm2 2 - - - &&
		waits w 1 3 - - && starts $last && both_end a b
	'
	test_expect_success FLUXION "$scheduler: the job with a GPU, if a GPU is wanted" '
		scenario &&
		runs firm 3 - - - && runs firm-gpu 1 1 1 - && runs gpu 1 1 1 0 && runs cpu 1 1 - 0 &&
		waits w 1 1 1 - && starts $last && both_end gpu
	'
	test_expect_success FLUXION "$scheduler: cores from any nodes" '
		scenario &&
		runs firm0 - 3 - - && runs a - 2 - 0 && runs firm1 - 8 - - && runs b - 2 - 0 &&
		waits w - 5 - - && starts $last && both_end a b
	'
	test_expect_success FLUXION "$scheduler: an older job, if the younger has a promise" '
		scenario &&
		runs firm 2 - - - && runs a 1 - - 0 && runs promised 1 - - 7200 &&
		waits w 1 - - - && starts $last && both_end a
	'
	test_expect_success FLUXION "$scheduler: nothing, for a job of the same class" '
		scenario &&
		runs a 4 - - 1 && wait_until query ".\"eligible-victims\" == 1" &&
		waits w 1 - - 1 && is_told $last "would not fit" && both_end
	'
	test_expect_success FLUXION "$scheduler: the fewest jobs, under order=count" '
		scenario order=count &&
		runs wide 2 - - 0 && age_by 4 && runs a 1 - - 0 && runs b 1 - - 0 &&
		waits w 2 - - - && starts $last && both_end wide
	'
	test_expect_success FLUXION "$scheduler: the same bank, under scope=bank" '
		scenario scope=bank &&
		runs firm 2 - - - && runs own 1 - - 0 x && runs other 1 - - 0 y &&
		waits w 1 - - - x && starts $last && both_end own
	'
	test_expect_success FLUXION "$scheduler: every job, under overkill" '
		scenario handler=overkill kill-repeat=1h &&
		runs firm 1 - - - && runs a 1 - - 0 && a=$last && runs b 2 - - 0 && b=$last &&
		waits w 1 - - - && starts $last && is_preempted $a $b && both_end a b
	'
done

finish
