#!/bin/sh
# SPDX-License-Identifier: LGPL-3.0-only
# shellcheck source-path=SCRIPTDIR disable=SC2016,SC2034 # sharness evaluates the tests
test_description='A warning reaches the tasks within a batch job'
. "$(dirname "$0")/setup.sh"

test_expect_success 'with no grace set, a job that asks for a signal has a minute, and its save is not billed' '
	start_instance simple --test-size=2 && load && in_new plain && touch plain/go &&
	job=$(flux submit -N2 --cwd=plain $STANDBY -S killbot.signal=USR1 ./task) && appear ready.0 ready.1 &&
	preemptor=$(flux submit -N1 true) && appear saved.0 saved.1 && stopped_early $job && await $preemptor clean &&
	events $job "any(.context.what == \"warned\" and (.context.deadline - .timestamp | . > 50 and . < 61))" &&
	has_kept $job "> 0" && kept=$(jq ".rows[0].\"kept-seconds\"" out) && lost=$(jq ".rows[0].\"lost-seconds\"" out) &&
	started=$(time_of $job ".name == \"start\"") && signalled=$(time_of $job ".context.what == \"signalled\"") &&
	holds "($signalled - $started - $kept | fabs) < 0.5" &&
	holds "($(time_of $job ".name == \"finish\"") - $signalled - $lost | fabs) < 0.5" &&
	kb report && says "^1 job saved on a warning" KEPT-CORE-H
'
test_expect_success 'one that dies of its signal has kept nothing' '
	job=$(flux submit -n1 $STANDBY -S killbot.signal=USR1 sleep 600) && starts $job && warn $job &&
	stopped_early $job && has_kept $job "== 0"
'
test_expect_success 'the tasks of a nested instance save and resume, and the next stage waits for that' \
	nested_job_saves_and_resumes
test_expect_success 'flux jobs can list a job that has a relay, and one within it that has been warned' '
	flux jobs -a --json >out && says "\"exited\": *true" &&
	in_new listed && job=$(submit_batch -N1 --wrap "flux batch -N1 --wrap flux run -n1 ./task
		until test -e warned.0; do sleep 0.1; done; flux jobs --json >inner.json; touch listed; flux queue drain") &&
	appear ready.0 && warn $job && appear listed && grep "\"signal\": *[0-9]" listed/inner.json &&
	touch listed/go && stopped_early $job
'
test_expect_success 'a script that handles the signal gets it, and its exit cuts no save short' '
	in_new trap && job=$(submit_batch -N1 --wrap "trap \"touch left; exit 0\" USR1
		flux submit -n1 ./task; while :; do sleep 0.1; done") &&
	appear ready.0 && warn $job && appear left warned.0 && await $job killbot -m what=stopping &&
	touch trap/go && appear saved.0 && stopped_early $job && has_kept $job "> 0"
'
test_expect_success 'a script with only an EXIT trap gets none, and may work on after its tasks' '
	in_new exit && touch exit/go && printf "%s\n" "#!/bin/bash" "trap \"touch over\" EXIT # not USR1" \
		"./task; flux submit -n1 touch next; sleep 2; touch copied; flux queue drain" >exit/script &&
	job=$(submit_batch -N1 script) && appear ready.0 && warn $job && appear saved.0 copied &&
	stopped_early $job && lacks next
'
test_expect_success 'after a reprieve it goes on if no task has exited by the deadline' '
	load grace=3 && in_new spared &&
	job=$(submit_batch -N1 --wrap "flux submit -n1 ./task; until test -e warned.0; do sleep 0.1; done
		flux run -n1 touch next; flux cancel --all") &&
	appear ready.0 && warn $job && appear warned.0 && flux killbot protect $job && is_reprieved $job &&
	await $job finish -m status=0 && appear next && await $job clean &&
	events $job "all(.context.what != \"preempted\")" &&
	events $job "any(.context.what == \"warned\" and .context.deadline < $(date -r spared/next +%s.%N))"
'
test_expect_success 'and is ended then, and requeued, if one has' '
	in_new torn && touch torn/go.0 && job=$(submit_batch -N2 --requeue=1 --wrap flux run -N2 -n2 ./task) &&
	appear ready.0 ready.1 && preemptor=$(flux submit -N1 true) && appear saved.0 &&
	flux cancel $preemptor && is_reprieved $job &&
	is_preempted $job && again=$(successor $job) && flux cancel $again && has_kept $job "== 0" &&
	events $job "any(.context.what == \"warned\" and .context.deadline <= $(time_of $job ".context.severity == 0"))"
'
test_expect_success 'with no relay it is told so, and is sent no signal' '
	load grace=1h && in_new bare && job=$(FLUX_MODPROBE_PATH=$PWD/modprobe FLUX_MODPROBE_PATH_APPEND= &&
		cp -r "$(flux config builtin datadir)/modprobe" "$(flux config builtin libexecdir)/modprobe" . &&
		rm -f modprobe/rc1.d/start_killbot_relay.py && export FLUX_MODPROBE_PATH &&
		submit_batch -N2 --wrap "touch up; until test -e go; do sleep 0.1; done; flux run -N2 true" 2>err) &&
	grep "relay is not installed" err && appear up && warn $job &&
	await $job exception -m type=preempt-unsignalled && touch bare/go && await $job finish -m status=0 &&
	await $job killbot -m what=finished
'
test_expect_success 'a job that is not preemptible has no relay' '
	flux alloc -N1 flux sproc ps >out && omits killbot-relay &&
	flux alloc -N1 $STANDBY flux sproc ps >out && says "killbot-relay"
'
test_expect_success 'a job that was given no signal cannot say that it is stopping' '
	job=$(start -n1 $STANDBY) &&
	! rpc job-manager.killbot.stopping "{\"id\": $(dec $job), \"saved\": true}" 2>err && grep "not acting on" err
'
finish
