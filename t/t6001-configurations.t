#!/bin/sh
# SPDX-License-Identifier: LGPL-3.0-only
# shellcheck source-path=SCRIPTDIR disable=SC2016,SC2034 # sharness evaluates the tests
test_description='The configurations of the manual, and guests who try to get around them'
. "$(dirname "$0")/multiuser.sh"

# configure NAME NODES [OPTION...]: the example as it stands, but with short times, and with what
# the sed command in _edit makes of it.
configure() {
	_example=$1 _size=$2 && shift 2
	sed -E "s|\"killbot.so\"|\"$PLUGIN\"|; s/^(kill-after|grace) = .*/\1 = 0/; s/\"4h\"/1/; $_edit" \
		"$SITE/bin/$_example.toml" >site.toml && start_site simple "$_size" 4 --conf=site.toml "$@" &&
		wait_until query '.loading | not'
}

_edit=

# The example has loaded flux-accounting, which only lacks its data.
update_accounting() {
	as owner flux account-priority-update -p "$DB"
}

add_queues() {
	for queue; do flux account add-queue "$queue" || return; done
}

# is_refused CAUSE COMMAND...
is_refused() {
	_cause=$1 && shift
	! "$@" 2>err && cat err && grep -q "$_cause" err
}

test_expect_success 'standby: a promise does not let a standby job displace another' '
	configure standby 2 && answers ".notices == []" status &&
	victim=$(submit_as ann -q standby -N2) && starts $victim &&
	sly=$(submit_as bob -q standby -N1 --preemptible=10m) && wait_until verdict $sly ".tier == -1" &&
	answers ".queues.standby | .pressing == 0 and .\"standby-waiting\" == 1" status && untouched $victim
'
test_expect_success 'standby: nor can a guest shield a job' '
	is_refused "at most 10m" submit_as bob -q standby -N1 --preemptible=inf &&
	is_refused "not raised" as ann flux update $victim preemptible-after=5m &&
	is_refused "instance owner" as ann flux killbot protect $victim &&
	is_refused "instance owner" as bob flux killbot preempt $victim &&
	as ann flux job memo $victim what=protected
'
test_expect_success 'standby: a batch job displaces it, and it comes back' '
	batch=$(submit_as bob -N2) && is_preempted $victim && starts $batch && successor $victim
'
test_expect_success 'urgent: only those whom accounting allows may use the queue' '
	configure urgent 2 && kb status && says "any user may use queue \"urgent\" and its tier, for flux-accounting does not know" &&
	! kb check && says "^Problem: any user may use queue \"urgent\"" "add-queue urgent" "^1 problem found" &&
	add_queues standby batch urgent && member ann lab --queues=standby,batch,urgent &&
	member bob lab --queues=standby,batch && update_accounting &&
	answers ".notices == []" status && kb check && says "^Tier 1: 1 of [0-9] users may use queue \"urgent\"" &&
	standby=$(submit_as bob -q standby -N1) && batch=$(submit_as bob -N1) && starts $standby $batch &&
	is_refused "not valid for user" submit_as bob -q urgent -N1 && held=$(submit_as bob -N1 --urgency=hold) &&
	is_refused "not valid for user" as bob flux update $held queue=urgent &&
	is_refused "at most" submit_as bob -N1 --preemptible=inf
'
test_expect_success 'urgent: it displaces standby jobs first, and then batch jobs' '
	starts $(submit_as ann -q urgent -N1) && is_preempted $standby && untouched $batch &&
	rival=$(submit_as bob -N1) && is_told $rival "would not fit" &&
	starts $(submit_as ann -q urgent -N1) && is_preempted $batch && is_pending $rival
'
test_expect_success 'check finds that an update makes flux-accounting miscount, and its remedy works' '
	kb check && omits "too many" && as bob flux update $rival duration=1h &&
	wait_until answers ".findings | any(.code == \"miscount\" and .level == \"note\")" check &&
	flux account edit-user bob --max-sched-jobs=50 && update_accounting &&
	! kb check && says "^Problem: flux-accounting counts 1 waiting job too many for bob in bank \"lab\"" &&
	flux jobtap remove mf_priority.so && load_accounting && load && wait_until answers ".findings == []" check
'
test_expect_success 'owners: anyone borrows the nodes, and only the lab takes them back' '
	configure owners 2 $(properties "{\"public\": \"0\", \"lab\": \"1\"}") && add_queues batch borrow lab &&
	member ann lab --queues=batch,borrow,lab && member bob rest --queues=batch,borrow && update_accounting &&
	public=$(submit_as bob -N1) && borrower=$(submit_as bob -q borrow -N1) && starts $public $borrower &&
	is_refused "not valid for user" submit_as bob -q lab -N1 && is_refused "at most 0s" submit_as bob -q borrow -N1 --preemptible=1 &&
	other=$(submit_as bob -N1) && is_told $other "would not fit" && untouched $borrower &&
	flux cancel $other && starts $(submit_as ann -q lab -N1) && is_preempted $borrower && successor $borrower &&
	untouched $public
'
test_expect_success 'facilities: the tier of a bank counts only once accounting vouches for it' '
	configure facilities 2 && wait_until answers ".notices | length == 4" status &&
	member ann light:beamtime && member ann light:default && member bob sky:default && update_accounting &&
	light=$(submit_as ann -B light:default -N1) && sky=$(submit_as bob -N1) && starts $light $sky &&
	flux config get | flux config load &&
	wait_until answers ".notices | length == 1 and (.[0] | test(\"sky:survey\"))" status &&
	! kb check && says "^Problem: .*sky:survey" "^Tier 1: 1 of .*light:beamtime" "^1 problem found" &&
	is_refused "bank" submit_as bob -B light:beamtime -N1
'
test_expect_success 'facilities: an experiment displaces its own facility, and no other' '
	beam=$(submit_as ann -B light:beamtime -N1) && is_preempted $light && starts $beam && verdict $beam ".tier == 1" &&
	more=$(submit_as ann -B light:beamtime -N1) && is_told $more "outside its scope" && untouched $sky
'
test_expect_success 'shares: a bank borrows what is idle, and its users are told which jobs are at risk' '
	_edit="s/\"10m\"/0/" && configure shares 10 && member ann physics && member bob chemistry && member bob biology &&
	update_accounting && answers ".notices == []" status &&
	own=$(submit_as ann -N5) && starts $own && borrowed=$(submit_as ann -N1 --cc=1-5) && starts $borrowed &&
	as ann flux killbot list >out && says "^$own .* within " && test "$(grep -c " borrowed " out)" = 5 &&
	as bob flux killbot status >out && says "^bank +physics +50% +20 +40 +20 +0$"
'
test_expect_success 'shares: a guest gets round none by a class, a bank, an urgency or a size' '
	is_refused "at most 0s" submit_as ann -N1 --preemptible=inf && is_refused "bank" submit_as ann -B chemistry -N1 &&
	more=$(submit_as ann -N1) && is_refused "bank" as ann flux update $more bank=chemistry &&
	is_refused "urgency" as ann flux job urgency $more expedite &&
	large=$(submit_as bob -B chemistry -N4) && wait_until verdict $large ".share.state == \"over\"" && is_told $more "over its share" &&
	untouched $own $borrowed
'
test_expect_success 'shares: each bank gets its own part back past the others, and no more' '
	first=$(submit_as bob -B chemistry -N3) && second=$(submit_as bob -B biology -N2) && starts $first $second &&
	is_preempted $borrowed && for victim in $borrowed; do successor $victim || return; done &&
	is_refused "running job" as bob flux update $second bank=chemistry &&
	third=$(submit_as bob -B biology -N1) && wait_until verdict $third ".share.state == \"over\"" &&
	is_pending $third $large $more && untouched $own $first $second && kills 5 &&
	as ann flux killbot why $victim >out && says "borrowed resources, beyond the share of bank \"physics\""
'
finish
