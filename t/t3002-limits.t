#!/bin/sh
# shellcheck source-path=SCRIPTDIR disable=SC2016,SC2034 # sharness evaluates the tests
test_description='Jobs held back by the limits of flux-accounting'
. "$(dirname "$0")/setup.sh"

if ! test_have_prereq ACCOUNTING; then
	skip_all="flux-accounting is not installed"
	test_done
fi

DB=$PWD/accounting.db
USER_NAME=$(id -un)
export DB USER_NAME

add_bank() {
	bank=$1 && shift
	flux account add-bank --parent-bank=root "$bank" 1 &&
		flux account add-user -u "$USER_NAME" -i "$(id -u)" -B "$bank" -q open,few,small \
			--max-running-jobs=100 --max-active-jobs=100 "$@"
}

load_accounting() {
	flux jobtap load mf_priority.so && flux account-priority-update -p "$DB"
}

is_gated() {
	for job; do
		wait_until events "$job" 'any(.context.description // "" | startswith("killbot-limit"))' || return
	done
}

_ungated() {
	events "$1" 'map(select(.context.description // "" | startswith("killbot-limit")))[-1].name
		== "dependency-remove"'
}

is_ungated() {
	for job; do wait_until _ungated "$job" || return; done
}

running_count() {
	rpc job-manager.alloc-query | jq .running
}

# count_events JOB FILTER: it asks the job manager, for the eventlog in the KVS can lag.
count_events() {
	_log=$(rpc job-manager.getattr "{\"id\": $(flux job id "$1"), \"attrs\": [\"eventlog\"]}") &&
		printf '%s' "$_log" | jq ".eventlog | map(select($2)) | length"
}

# Each poke leaves one more of these on every pending job.
memos() {
	count_events "$1" .context.fairshare
}

accounting_state() {
	rpc job-manager.jobtap-query '{"name": "mf_priority.so"}'
}

# All that accounting has been told, without what it counts.
accounting_policy() {
	_state=$(accounting_state) && printf '%s' "$_state" | jq -S '.mf_priority_map[].banks[] |=
		with_entries(select(.key | test("^(cur_|held_jobs|queue_usage|queue_factor)") | not))'
}

# Accounting counts one running job and one pending job in the bank "free".
counts_one_of_each() {
	satisfies '[.mf_priority_map[].banks[] | select(.bank_name == "free" and .cur_active_jobs > 0)
		| [.cur_run_jobs, .cur_sched_jobs]] == [[1, 1]]' accounting_state
}

# The default bank that accounting gives the instance owner has no queues.
has_owners_bank() {
	! submit -q open 2>refusal && grep "not valid for user" refusal
}

# default_bank SUBMIT-COMMAND...
default_bank() {
	_probe=$("$@" --urgency=hold) && await "$_probe" depend && flux jobs -no "{bank}" "$_probe"
}

test_expect_success 'set up accounting, loaded after killbot' '
	start_cluster simple 8 4 0 "--conf=queues.open={}" "--conf=queues.few={}" \
		"--conf=queues.small={}" --conf=exec.testexec.allow-guests=true &&
	flux queue start --all --quiet && load &&
	flux account -p "$DB" create-db && flux account-service -p "$DB" -t 9>&- &&
	flux account add-queue open &&
	flux account add-queue few --max-running-jobs=2 &&
	flux account add-queue small --max-nodes-per-assoc=2 &&
	flux account add-bank root 1 && add_bank free && add_bank jobs --max-running-jobs=2 &&
	add_bank nodes --max-nodes=2 && add_bank cores --max-cores=2 && load_accounting
'
test_expect_success 'a hold survives flux account-priority-update when accounting answers last' '
	victim=$(start -q open -S bank=free -N8 $STANDBY) &&
	backlog=$(submit -q open -S bank=free -N1 $STANDBY --urgency=20) && await $backlog priority &&
	own=$(flux job eventlog -f json $backlog | jq -s "map(.context.priority // empty)[0]") &&
	flux jobtap remove mf_priority.so && load grace=1h && load_accounting &&
	preemptor=$(submit -q open -S bank=free -N1) && is_warned $victim &&
	is_parked $backlog && flux account-priority-update -p "$DB" &&
	is_parked $backlog && unload && has_priority $backlog "== $own"
'
test_expect_success 'and when killbot does' '
	load grace=1h && is_parked $backlog && flux account-priority-update -p "$DB" &&
	is_parked $backlog && unload && has_priority $backlog "== $own"
'

while read -r limit where; do
	test_expect_success "$limit ($where): the cheapest job that fills it dies, and no standby job steps in" '
		afresh && old=$(start $where -N1 $STANDBY) && young=$(start $where -N1 $STANDBY) &&
		unrelated=$(start -q open -S bank=free -N1 $STANDBY) &&
		held=$(submit $where -N1 $STANDBY --cc=1-3) &&
		preemptor=$(submit $where -N1) && await $preemptor dependency-add -m description=$limit &&
		is_preempted $young && starts $preemptor &&
		untouched $old $unrelated && is_pending $held && kills 1
	' </dev/null
	test_expect_success "$limit ($where): the held jobs then run as the limit allows" '
		set -- $held &&
		flux cancel $preemptor && wait_until eval "test \$(running_count) = 3 && ! is_pending $1" &&
		is_pending $2 $3 && flux cancel $old $1 && starts $2 $3
	' </dev/null
	# A gate comes off in the same way whatever the limit: one of an association, and one of a queue.
	case $limit in max-resources-*) continue ;; esac
	test_expect_success "$limit ($where): removing the plugin mid-plan strands no job" '
		load grace=1h && held=$(submit $where -N1 $STANDBY) && preemptor=$(submit $where -N1) &&
		is_gated $held && unload && is_ungated $held &&
		flux cancel --all --states=run --quiet && starts $held $preemptor
	' </dev/null
done <<-EOT
	max-running-jobs-user-limit -q open -S bank=jobs
	max-resources-user-limit -q open -S bank=nodes
	max-resources-user-limit -q open -S bank=cores
	max-run-jobs-queue -q few -S bank=free
	max-resources-queue -q small -S bank=free
EOT

test_expect_success 'the victims must also make room' '
	afresh && start -q open -S bank=free -N4 &&
	other=$(start -q open -S bank=free -N2 $STANDBY) &&
	start -q open -S bank=jobs -N1 && own=$(start -q open -S bank=jobs -N1 $STANDBY) &&
	preemptor=$(submit -q open -S bank=jobs -N3) && is_preempted $own $other && starts $preemptor
'
test_expect_success 'nothing dies if the job would still be over' '
	afresh && start -q open -S bank=nodes -N1 && standby=$(start -q open -S bank=nodes -N1 $STANDBY) &&
	preemptor=$(submit -q open -S bank=nodes -N2) && is_told $preemptor "free its limit" &&
	untouched $standby && flux cancel $preemptor
'
test_expect_success 'nor if it waits for something else too' '
	preemptor=$(submit -q open -S bank=nodes -N1 --begin-time=+1h) &&
	is_told $preemptor "dependency that preemption cannot meet" && untouched $standby && flux cancel $preemptor
'
test_expect_success 'nor if it is held, and then it does not keep a later job waiting' '
	held=$(submit -q open -S bank=nodes -N1 --urgency=hold) &&
	is_told $held "it is held" && untouched $standby &&
	preemptor=$(submit -q open -S bank=nodes -N1) && is_preempted $standby && starts $preemptor
'
test_expect_success 'holding it during the grace reprieves its victim' '
	afresh grace=1h kill-repeat=0.5 && victim=$(start -q open -S bank=nodes -N2 $STANDBY) &&
	preemptor=$(submit -q open -S bank=nodes -N1) && is_warned $victim &&
	flux job urgency $preemptor hold && await $victim exception -m type=preempt-reprieve
'
test_expect_success 'a limit is lifted with accounting loaded after killbot' '
	afresh && flux jobtap remove mf_priority.so && load_accounting &&
	victims=$(start -q open -S bank=jobs -N1 $STANDBY --cc=1-2) &&
	held=$(submit -q open -S bank=jobs -N1 $STANDBY) &&
	preemptor=$(submit -q open -S bank=jobs -N1) && starts $preemptor && is_pending $held && kills 1
'
test_expect_success FAULTS 'an answer that is not understood is reported once, and ends nothing' '
	afresh && load_debug kill-repeat=0.1 && inject "{\"garble-accounting\": true}" &&
	victims=$(start -q open -S bank=jobs -N1 $STANDBY --cc=1-2) &&
	preemptor=$(submit -q open -S bank=jobs -N1) && wait_until logged "answer is not understood" &&
	untouched $victims && inject "{}" && starts $preemptor &&
	test "$(flux dmesg | grep -c "answer is not understood")" = 1
'

for where in "-q open -S bank=jobs" "-q few -S bank=free"; do
	test_expect_success "one poke gets a job past 40 gated ones, and changes no limit ($where)" '
		afresh && flux queue stop --quiet small && accounting_policy >before &&
		has_owners_bank &&
		witness=$(submit -q small -S bank=free -N1 $STANDBY) && await $witness priority &&
		start $where -N1 $STANDBY --cc=1-2 && held=$(submit $where -N1 $STANDBY --cc=1-40) &&
		earlier=$(memos $witness) && preemptor=$(submit $where -N1) && starts $preemptor &&
		holds "$(memos $witness) - $earlier <= 1" && kills 1 && test "$(running_count)" = 2 &&
		accounting_policy >after && test_cmp before after &&
		has_owners_bank &&
		set -- $held && flux cancel $preemptor && starts $1 && is_pending $2 ${40}
	'
done
test_expect_success 'so it does for a guest, who keeps the default bank' '
	flux account add-user -u guest -i 4321 -B free -q open,few &&
	flux account add-user -u guest -i 4321 -B jobs -q open --max-running-jobs=1 &&
	afresh && flux account-priority-update -p "$DB" &&
	witness=$(submit -q small -S bank=free -N1 $STANDBY) && await $witness priority &&
	victim=$(submit_for 4321 -q open -S bank=jobs -N1 $STANDBY) && starts $victim &&
	for n in 1 2 3; do submit_for 4321 -q open -S bank=jobs -N1 $STANDBY || return; done &&
	earlier=$(memos $witness) && preemptor=$(submit_for 4321 -q open -S bank=jobs -N1) &&
	starts $preemptor && holds "$(memos $witness) - $earlier <= 1" &&
	test "$(default_bank submit_for 4321 -q open)" = free
'
test_expect_success 'the limit of a queue is not widened while another association waits on it' '
	afresh && start -q few -S bank=nodes -N1 -n1 $STANDBY --cc=1-2 &&
	other=$(submit -q few -S bank=nodes -N1 $STANDBY) &&
	start -q few -S bank=free -N1 $STANDBY --cc=1-2 &&
	held=$(submit -q few -S bank=free -N1 $STANDBY --cc=1-4) &&
	preemptor=$(submit -q few -S bank=free -N1) && starts $preemptor && kills 1 &&
	is_pending $held && test "$(count_events $other ".name == \"dependency-remove\"")" = 0
'
test_expect_success 'stop the accounting service' '
	rpc accounting.shutdown_service
'

for order in "load grace=1h && load_accounting" "load_accounting && load grace=1h"; do
	test_expect_success FLUXION "a hold outlasts an update, with no event and no miscount ($order)" '
		start_cluster fluxion-easy 2 4 0 && eval "$order" &&
		victim=$(start -S bank=free -N2 $STANDBY) && parked=$(submit -S bank=free -N1 $STANDBY) &&
		await $parked priority && preemptor=$(submit -S bank=free -N2) && is_warned $victim &&
		own=$(flux job eventlog -f json $parked | jq -s "map(.context.priority // empty)[0]") &&
		has_priority $parked "== 0" && changes=$(count_events $parked ".name == \"priority\"") &&
		flux account-priority-update -p "$DB" && has_priority $parked "== 0" &&
		test "$(count_events $parked ".name == \"priority\"")" = $changes &&
		flux cancel $preemptor && await $preemptor clean && is_parked $parked && counts_one_of_each &&
		flux killbot pause && has_priority $parked "== $own" && counts_one_of_each
	'
done
finish
