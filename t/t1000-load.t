#!/bin/sh
# shellcheck source-path=SCRIPTDIR disable=SC2016,SC2034 # sharness evaluates the tests
test_description='Loading, settings and the query'
. "$(dirname "$0")/setup.sh"

test_expect_success 'the plugin loads with its defaults' '
	start_cluster simple 2 4 0 &&
	flux jobtap load "$PLUGIN" &&
	query ".handler == \"minkill\" and .\"kill-after\" == 30 and .\"kill-repeat\" == 60" &&
	query ".kills == 0 and .\"eligible-victims\" == 0 and .panic == null"
'
test_expect_success 'the query reads the same twice' '
	wait_until query ".loading | not" &&
	flux jobtap query killbot.so >first && flux jobtap query killbot.so >second &&
	test_cmp first second
'
test_expect_success 'the configuration is reloadable, and takes durations' '
	flux config load <<-EOT &&
	[job-manager.killbot]
	handler = "onekill"
	kill-after = "2m"
	kill-repeat = 7
	EOT
	query ".handler == \"onekill\" and .\"kill-after\" == 120 and .\"kill-repeat\" == 7"
'
for bad in 'handler = "maxkill"' 'kill-after = -1' 'kill-repeat = 0' 'kill-later = 1'; do
	test_expect_success "$bad is refused by name, and the old settings stay" '
		flux jobtap query killbot.so >before &&
		printf "[job-manager.killbot]\ngrace = 5\n%s\n" "$bad" >bad.toml &&
		test_must_fail flux config load <bad.toml 2>err &&
		grep "killbot: .*${bad%% *}" err &&
		flux jobtap query killbot.so >after && test_cmp before after
	'
done
test_expect_success 'load arguments win over the configuration, key by key' '
	flux config load <<-EOT &&
	job-manager.killbot = { kill-after = 120, kill-repeat = 7 }
	EOT
	load kill-after=10s &&
	query ".\"kill-after\" == 10 and .\"kill-repeat\" == 7"
'
test_expect_success 'a bad load argument is refused by name' '
	flux jobtap remove killbot.so &&
	test_must_fail flux jobtap load "$PLUGIN" kill-after=soon 2>err &&
	grep "kill-after: \"soon\" is not a duration" err &&
	! flux jobtap list | grep killbot
'
test_expect_success 'the query counts eligible victims and says what is active' '
	load kill-after=1h &&
	later=$(start -N1 -S preemptible-after=1h) &&
	query ".\"eligible-victims\" == 0 and .\"age-active\" and (.\"kill-active\" | not)" &&
	victim=$(start -N1 $STANDBY) &&
	preemptor=$(submit -N1) && await $preemptor priority &&
	query ".\"eligible-victims\" == 1 and .\"kill-active\" and (.\"age-active\" | not)"
'
test_expect_success 'a second load is refused, and the first goes on answering' '
	test_must_fail flux jobtap load "$PLUGIN" kill-after=0 2>err &&
	grep "already loaded" err &&
	query ".\"kill-after\" == 3600" &&
	rpc job-manager.killbot.status | jq -e ".queues[\"\"].waiting == 1" &&
	untouched $victim
'
test_expect_success 'a reload remembers the running and waiting jobs' '
	load && is_preempted $victim && starts $preemptor && untouched $later
'
test_expect_success 'a late load knows the true ages of jobs' '
	afresh && flux jobtap remove killbot.so &&
	young=$(submit -N1 $STANDBY --urgency=hold) &&
	old=$(start -N1 $STANDBY) &&
	flux job urgency $young default && starts $young &&
	preemptor=$(submit -N1) &&
	load && is_preempted $young && starts $preemptor && untouched $old
'
test_expect_success 'even of one whose owner has written a memo too deep to read' '
	afresh && job=$(start -N1 -S preemptible-after=1h) &&
	flux job memo $job deep="$(printf "[%.0s" $(seq 200))$(printf "]%.0s" $(seq 200))" && load &&
	from=$(flux job eventlog $job | awk "\$2 == \"start\" { print \$1 }") &&
	verdict $job "(.[\"preemptible-from\"] - $from - 3600 | fabs) < 0.001" &&
	flux killbot why $job | grep "becomes preemptible" && flux killbot list | grep $job
'
for bad in -5 true soon null '{}'; do
	test_expect_success "preemptible-after=$bad is refused with a good example" '
		flux submit --dry-run true | jq --arg v "$bad" \
			".attributes.system[\"preemptible-after\"] = (try (\$v | fromjson) catch \$v)" >spec &&
		test_must_fail flux job submit spec 2>err &&
		grep "preemptible-after: .* is not a duration; try preemptible-after=0 or =10m" err
	'
done
test_expect_success 'in an older job a bad value means not preemptible, with one log line' '
	afresh && flux jobtap remove killbot.so &&
	odd=$(start -N2 -S preemptible-after=soon) &&
	load && preemptor=$(submit -N1) &&
	is_told $preemptor "would not fit" && untouched $odd &&
	test "$(flux dmesg | grep -c "$odd is not preemptible")" = 1
'
test_expect_success 'the plugin loads from the configuration' '
	start_cluster simple 1 4 0 \
		"--conf=job-manager.plugins=[{\"load\": \"$PLUGIN\", \"conf\": {\"kill-after\": 0}}]" &&
	victim=$(start -N1 $STANDBY) && preemptor=$(submit -N1) &&
	is_preempted $victim && starts $preemptor
'
finish
