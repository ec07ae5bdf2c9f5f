#!/bin/sh
# shellcheck source-path=SCRIPTDIR disable=SC2016,SC2034 # sharness evaluates the tests
test_description='What guests may do and see, in private mode too'
. "$(dirname "$0")/setup.sh"

# ask_until_refused MOST: prints how many requests were answered before one was put off.
ask_until_refused() {
	flux python - "$1" <<-EOT
		import sys, flux
		handle, served = flux.Flux(), 0
		try:
		    while served < int(sys.argv[1]):
		        for reply in [handle.rpc("job-manager.killbot.status") for _ in range(500)]:
		            reply.get_str()
		            served += 1
		except BlockingIOError:
		    pass
		print(served)
	EOT
}

test_expect_success "one guest's job displaces another's" '
	start_cluster simple 3 4 0 --conf=exec.testexec.allow-guests=true && load &&
	victim=$(submit_for 5001 -N3 --preemptible) && starts $victim &&
	winner=$(submit_for 5002 -N1) && starts $winner && await $victim clean &&
	mine=$(submit_for 5001 -N1 --preemptible=1h) &&
	theirs=$(submit_for 5002 -N1 --preemptible=1h -B secret:bank) && starts $mine $theirs &&
	blocker=$(submit_for 5002 -N3) && is_told $blocker "would not fit" &&
	behind=$(submit_for 5001 -N1) && is_told $behind behind
'
test_expect_success 'status and list show a guest only its own jobs' '
	as_guest 5001 kb list && says "^$mine +5001 " && omits $theirs secret &&
	as_guest 5001 kb status && says "Only your own jobs" "^- +1 +1 " KILLS &&
	kb list && says ^$mine ^$theirs
'
test_expect_success 'why tells a guest all about its own jobs' '
	as_guest 5001 kb why $mine && says "becomes preemptible in" &&
	as_guest 5001 kb why $behind && says "That job is $blocker \(user 5002\)" &&
	as_guest 5001 kb why $victim && says "was preempted .* for $winner \(user 5002\)"
'
test_expect_success "and of others' jobs what flux jobs shows" '
	as_guest 5001 kb why $theirs && says "^$theirs is running. Only its owner" &&
	as_guest 5001 answers "keys == [\"job\", \"text\", \"version\"]" why $theirs &&
	as_guest 5001 kb why $blocker && says "its memo says: \"it would not fit" &&
	as_guest 5002 kb why $victim && says "ended with a preempt exception: .*$winner"
'
test_expect_success 'only the owner may pause, resume, plan or report' '
	for command in pause resume plan report; do
		as_guest 5001 refuses "only the instance owner may" $command || return
	done &&
	query ".paused | not"
'
test_expect_success "log and lost show a guest the records of its own jobs" '
	on_record .verdict && kb protect $mine && kb protect $theirs && kb unprotect $mine && kb unprotect $theirs &&
	on_record ".event == \"unprotect\" and .job == $(dec $theirs)" &&
	as_guest 5001 kb log && says " decision +$winner +- +5002 " " kill +$victim +$winner +5001 " " useful +$victim " \
		" protect +$mine " && omits $theirs " started " &&
	kb log --user=5001 && says " kill +$victim " " protect +$mine " && omits $theirs &&
	as_guest 5002 kb log && says " decision +$winner " " started +$winner " " protect +$theirs " && omits $victim $mine &&
	as_guest 500 kb log -n && test_must_be_empty out && as_guest 5002 answers ".rows == []" lost &&
	as_guest 5001 answers ".rows | map(.job) == [$(dec $victim)]" lost
'
test_expect_success "a guest may report its own job's checkpoint, and no other's" '
	as_guest 5001 kb checkpoint $mine && await $mine killbot -m what=checkpoint &&
	as_guest 5001 refuses "not a running job of yours" checkpoint $theirs &&
	events $theirs "all(.context.what != \"checkpoint\")"
'
test_expect_success "a guest may lower its running job's promise, and never raise it" '
	as_guest 5001 flux update $mine preemptible-after=30m &&
	answers "any(.jobs[]; .job == $(dec $mine) and .\"preemptible-after\" == 1800)" list &&
	! as_guest 5001 flux update $mine preemptible-after=1h 2>err && grep "not raised" err &&
	! as_guest 5001 flux update $theirs preemptible-after=0 &&
	events $theirs "all(.name != \"jobspec-update\")"
'
test_expect_success 'guests who ask too much are put off for a while, and the owner is not' '
	served=$(as_guest 5001 ask_until_refused 1000000) && holds "$served < 1000000" &&
	holds "$(ask_until_refused $((2 * served + 1000))) > 2 * $served" &&
	as_guest 5002 kb list && says ^$theirs
'
if flux config get | jq '.access."private-mode" = false' | flux config load 2>/dev/null; then
	test_set_prereq PRIVATE_MODE
fi
test_expect_success PRIVATE_MODE "in private mode, another's job is as one that does not exist" '
	flux config get | jq ".access.\"private-mode\" = true" | flux config load &&
	for job in $theirs $blocker f2; do
		as_guest 5001 refuses "there is no job $job;" why $job || return
	done &&
	as_guest 5002 refuses "there is no job" why $victim
'
test_expect_success PRIVATE_MODE 'and nothing else tells of other users' '
	as_guest 5001 kb why $behind && says "behind a job" && omits $blocker &&
	as_guest 5001 kb why $victim && says "was preempted" && omits "user 5002" &&
	as_guest 5001 kb list && says ^$mine && omits $theirs &&
	as_guest 5001 kb log && says " victim +$victim +- " " kill +$victim +- " && omits $winner " decision " &&
	as_guest 5001 kb log --json && says $(dec $victim) && omits $(dec $winner) "user.:5002" &&
	as_guest 5002 kb log --json && says $(dec $winner) && omits $(dec $victim) "user.:5001" &&
	as_guest 5001 kb status && says "^- +1 +1 " && omits KILLS &&
	as_guest 5001 kb status --prometheus && says "waiting_jobs.* 1$" && omits _total
'
test_expect_success 'a guest reads every part of the log, also for jobs that Flux has purged' '
	afresh log-size=4096 && victim=$(submit_for 5003 -N3 --preemptible) && starts $victim && start -N3 &&
	on_record ".jobs == [$(dec $victim)]" && await $victim clean && flux job purge --force $victim &&
	holds "$(flux kvs ls -1 killbot.log | wc -l) > 2" && as_guest 5003 kb log -n &&
	says " victim +$victim " " kill +$victim " " useful +$victim " && omits $mine
'

finish
