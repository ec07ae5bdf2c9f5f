#!/bin/sh
# SPDX-License-Identifier: LGPL-3.0-only
# shellcheck source-path=SCRIPTDIR disable=SC2016,SC2034 # sharness evaluates the tests
test_description='Real guests in a multi-user instance with flux-accounting'
. "$(dirname "$0")/multiuser.sh"

REAL="-n1 -o cpu-affinity=off"

usage() {
	sqlite() { flux python -c "import sqlite3, sys; print(sqlite3.connect('$DB').execute(sys.argv[1]).fetchone()[0])" "$1"; }
	sqlite "select job_usage from association_table where username = '$1' and bank = '$2'"
}

test_expect_success 'a guest is warned at submission where the site does not requeue' '
	start_site simple 1 2 "--conf=queues.q={}" "--conf=queues.low={}" --conf=policy.jobspec.defaults.system.queue=q \
		--conf=queues.brief.policy.limits.duration=3h &&
	member ann lab && member ann other && member bob lab && load queues.low.preemptible-after=0 && load_accounting &&
	job=$(submit_as ann --requeue --urgency=hold 2>err) && grep requeue-guests err && flux cancel $job
'
test_expect_success 'the default of a queue applies though killbot was loaded before flux-accounting' '
	job=$(submit_as ann -q low -n1) && starts $job && wait_until answers ".jobs[0].bank == \"lab\"" list &&
	satisfies ".attributes.system.\"preemptible-after\" == 0" flux job info $job jobspec && flux cancel $job
'
test_expect_success 'a guest is signalled, saves and is requeued as that guest, and a dependent follows' '
	load requeue-guests=true grace=30s &&
	first=$(as ann flux submit $REAL -c2 $STANDBY --requeue -S killbot.signal=USR1 --unbuffered --output=count.out \
		"$SITE/bin/count.sh" count.state 20) &&
	next=$(as ann flux submit $REAL --dependency=afterok:$first cp count.state count.final) &&
	wait_until test -s count.out && preemptor=$(as bob flux submit $REAL true) &&
	as ann flux killbot wait $first && successor $first && await $next clean &&
	grep "^21 2870$" count.final && test "$(stat -c %U count.state)" = ann &&
	test "$(grep -c "^[0-9]* [0-9]*$" count.out)" = 20
'
test_expect_success 'another guest can neither wait for it nor cancel it' '
	! as bob flux killbot cancel $first 2>err && grep "you have no job" err && ! as bob flux killbot wait $first
'
test_expect_success 'a changed bank is kept' '
	load requeue-guests=true && first=$(submit_as ann -n1 $STANDBY --requeue --urgency=hold) &&
	as ann flux update $first bank=other && as ann flux job urgency $first 16 && second=$(evict $first) &&
	starts $second && satisfies ".attributes.system.bank == \"other\"" flux job info $second jobspec &&
	as ann flux killbot cancel $first && await $second clean
'
test_expect_success 'an update to a bank that has been deleted is dropped, and the user is told' '
	member ann gone && as owner flux account-priority-update -p "$DB" &&
	first=$(submit_as ann -n1 $STANDBY --requeue --urgency=hold) && as ann flux update $first bank=gone &&
	as ann flux job urgency $first 16 && starts $first &&
	flux account delete-user ann gone && as owner flux account-priority-update -p "$DB" &&
	second=$(evict $first) && starts $second && satisfies ".attributes.system.bank == \"lab\"" flux job info $second jobspec &&
	as ann flux killbot why $second >out && says "without its update of bank: .*disabled" && flux cancel $second
'
test_expect_success 'the time that an operator gave a guest is dropped if it is over the limit, and the user is told' '
	first=$(submit_as ann -q brief -n1 $STANDBY --requeue) && starts $first &&
	flux update $first duration=9h && second=$(evict $first) && starts $second &&
	satisfies ".attributes.system.duration == 7200" flux job info $second jobspec &&
	await $second exception -m type=requeue && kb why $second && says "without its update of duration: .*limit" &&
	flux cancel $second
'
test_expect_success 'neither an update nor a late default has flux-accounting count a waiting job twice' '
	member ann few --max-sched-jobs=2 && as owner flux account-priority-update -p "$DB" &&
	unload && flux queue stop --quiet --all && job=$(submit_as ann -B few -q low -n1) && await $job priority &&
	free=$(submit_as ann -n1) && await $free priority && load requeue-guests=true queues.low.max-preemptible-after=5 &&
	! as ann flux update $job preemptible-after=1 2>err && grep "count this waiting job twice" err &&
	as ann flux update $free preemptible-after=1 && flux queue start --quiet --all && starts $job $free &&
	wait_until satisfies ".attributes.system.\"preemptible-after\" == 5" flux job info $job jobspec &&
	satisfies "[.mf_priority_map[].banks[] | select(.bank_name == \"few\").cur_sched_jobs] == [0]" \
		flux jobtap query mf_priority.so && flux cancel $job $free
'
test_expect_success 'a deleted account is a final refusal' '
	member ann brief && as owner flux account-priority-update -p "$DB" &&
	first=$(submit_as ann -B brief -n1 $STANDBY --requeue) && starts $first &&
	flux account delete-user ann brief && as owner flux account-priority-update -p "$DB" &&
	wait_until flux killbot preempt $first && fate $first .cause | grep "has been disabled"
'
test_expect_success 'the job of a guest that was moved stays owed while its first queue is closed, and why says so' '
	first=$(submit_as ann -q low -n1 $STANDBY --requeue --urgency=hold) && as ann flux update $first queue=q &&
	as ann flux job urgency $first 16 && starts $first && flux queue disable -m retired low &&
	wait_until flux killbot preempt $first && is_owed $first retired &&
	wait_until eval "as ann flux killbot why $first | grep \"ran in q, but its signed request must pass\"" &&
	flux queue enable low && second=$(successor $first) && starts $second &&
	test "$(flux jobs -no "{queue}" $second)" = q && flux cancel $second
'
test_expect_success 'flux run follows for a guest, who can cancel what is owed after a purge' '
	load requeue-guests=true queues.low.preemptible-after=0 queues.low.requeue=2 &&
	{ as ann flux run -q low $REAL sh -c "test -e began || { flux job id \$FLUX_JOB_ID >began; sleep 600; }; exit 7" </dev/null & } &&
	wait_until test -s began && evict $(cat began) && test_expect_code 7 wait $! &&
	job=$(submit_as ann -q low -n1) && starts $job && flux queue disable -m closed low &&
	wait_until flux killbot preempt $job && is_owed $job closed && flux job purge --force $job &&
	! as bob flux killbot cancel $job && as bob flux killbot cancel --all && is_owed $job closed &&
	as ann flux killbot cancel --all && status_is ".\"owed-requeue-count\" == 0" && flux queue enable low
'
test_expect_success 'a requeue overruns no limit on running jobs' '
	flux account edit-user bob --max-running-jobs=1 && as owner flux account-priority-update -p "$DB" &&
	victim=$(submit_as bob -n1 $STANDBY --requeue) && starts $victim && flux queue stop --quiet --all &&
	held=$(submit_as bob -n1 $STANDBY) && await $held dependency-add && again=$(evict $victim) &&
	await $held depend && flux queue start --quiet --all && starts $held && is_pending $again &&
	events $again "all(.name != \"depend\")" && flux cancel $held && starts $again
'
test_expect_success 'it waits while its user has too many active jobs' '
	other=$(submit_as bob -n1 --urgency=hold) && flux account edit-user bob --max-active-jobs=1 &&
	as owner flux account-priority-update -p "$DB" && wait_until flux killbot preempt $again &&
	is_owed $again "max active jobs" && as bob flux killbot status >out && says "1 job waiting to be requeued" &&
	as ann flux killbot status >out && omits "to be requeued" && flux cancel $other && starts $(successor $again)
'
test_expect_success 'refund.py takes the lost time of each run off the bill, once' '
	flux cancel --all --user=all && member bob refunded && as owner flux account-priority-update -p "$DB" &&
	load grace=1.5 requeue-guests=true && first=$(submit_as bob -B refunded -n1 $STANDBY --requeue=1) &&
	second=$(evict $first) && starts $second && wait_until flux killbot preempt $second && await $second clean &&
	on_record ".victim.job == $(dec $second)" && as owner flux account-fetch-job-records -p "$DB" && cp "$DB" billed.db &&
	as bob flux killbot lost --json --by=bank >sums && ! "$SITE/bin/refund.py" "$DB" <sums 2>err && grep "by=job" err &&
	lost=$(jq ".rows[] | select(.bank == \"refunded\").\"lost-seconds\"" sums) &&
	flux killbot lost --json >lost && for twice in 1 2; do "$SITE/bin/refund.py" "$DB" <lost || return; done &&
	flux account-update-usage -p "$DB" && flux account-update-usage -p billed.db &&
	holds "$lost >= 3 and ($(DB=billed.db usage bob refunded) - $(usage bob refunded) - $lost | fabs) < 0.01"
'
test_expect_success 'a signature is judged by the max-ttl of flux-security' '
	sed -i "s/^max-ttl.*/max-ttl = 1/" "$CONFDIR/security/conf.d/sign.toml" && load requeue-guests=true &&
	job=$(submit_as ann -n1 $STANDBY --requeue) && wait_until verdict $job ".\"no-requeue\" // \"\" | test(\"good for 1s\")"
'
finish
