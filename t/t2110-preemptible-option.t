#!/bin/sh
# shellcheck source-path=SCRIPTDIR disable=SC2016,SC2034 # sharness evaluates the tests
test_description='The --preemptible option of the submission commands'
. "$(dirname "$0")/setup.sh"

# gives CLASS COMMAND-TAIL SUBCOMMAND [ARGUMENT...]: of the jobspec, as JSON.
gives() {
	_class=$1 _tail=$2 _subcommand=$3 && shift 3
	flux "$_subcommand" --dry-run -n1 "$@" >jobspec &&
		jq -e ".attributes.system.\"preemptible-after\" == $_class
			and (.tasks[0].command | join(\" \") | endswith(\"$_tail\"))" jobspec
}

for command in run submit alloc; do
	test_expect_success "flux $command takes it with or without a duration" '
		gives 0 "hostname -s" $command --preemptible hostname -s &&
		gives 600 hostname $command --preemptible=10m hostname &&
		gives null hostname $command hostname
	'
done
test_expect_success 'the arguments of the command are left alone' '
	gives null "echo --preemptible x" run echo --preemptible x &&
	gives 5 "echo --preemptible x" run --preemptible=5 echo --preemptible x &&
	gives 0 "echo --preemptible=5" run --preemptible echo --preemptible=5
'
test_expect_success 'copies made with --cc have it' '
	gives 0 true submit --cc=1 --preemptible true
'
test_expect_success 'the last one given wins' '
	gives 0 true run --preemptible=1h --preemptible true &&
	gives null true run --preemptible --preemptible=inf true
'
test_expect_success 'flux batch takes it as a directive, and the command line wins' '
	printf "#!/bin/sh\n# flux: --preemptible=1m\ntrue\n" >timed.sh &&
	printf "#!/bin/sh\n# flux: --preemptible\ntrue\n" >bare.sh &&
	gives 60 script batch timed.sh && gives 0 script batch bare.sh &&
	gives 0 "script one" batch --preemptible timed.sh one &&
	gives 5 script batch --preemptible=5 bare.sh
'
test_expect_success 'a bad duration is refused in one line' '
	for bad in soon -1 nan infd ""; do
		test_must_fail flux run --dry-run --preemptible=$bad true 2>err &&
		grep -e "--preemptible: .$bad. is not a duration" err &&
		has_lines 1 err || return
	done
'
test_expect_success 'it has help' '
	flux run --help >out && says "--preemptible.*DURATION" &&
	flux run --help=preemptible >out </dev/null && says "standby job"
'
test_expect_success 'real jobs run with it, from bulksubmit too' '
	start_instance simple --test-size=1 && load &&
	flux run --preemptible hostname >out && hostname | test_cmp - out &&
	job=$(flux bulksubmit --preemptible echo {} ::: one) &&
	flux job attach $job >out && says "^one$" &&
	flux job info $job jobspec | jq -e ".attributes.system.\"preemptible-after\" == 0"
'
test_expect_success 'inf writes no number, and yet declines the default of a queue, within its cap' '
	start_cluster simple 2 1 0 --conf=queues.low={} --conf=queues.capped={} && flux queue start --all --quiet &&
	load queues.low.preemptible-after=0 queues.capped.max-preemptible-after=1h &&
	firm=$(start -N1 -q low $STANDBY --preemptible=inf) && other=$(start -N1 -q low) &&
	satisfies ".attributes.system | has(\"preemptible-after\") | not" flux job info $firm jobspec &&
	answers ".jobs | map(.job) == [$(dec $other)]" list &&
	! submit -q capped --preemptible=inf 2>err && grep "at most 1h" err &&
	flux update $firm preemptible-after=1e299 && kb list && says "^$firm .* in 1.2e294d "
'

finish
