#!/bin/sh
# SPDX-License-Identifier: LGPL-3.0-only
# shellcheck source-path=SCRIPTDIR disable=SC2016,SC2034 # sharness evaluates the tests
test_description='A warning reaches the tasks within the batch job of a real guest'
. "$(dirname "$0")/multiuser.sh"

SUBMITTER="as ann"

test_expect_success 'its tasks save and resume' '
	as owner mkdir run && start_instance simple --test-size=2 --test-rundir="$PWD/run" \
		--conf=access.allow-guest-user=true --conf=access.allow-root-owner=true --conf=exec.imp="$SITE/flux-imp" &&
	load requeue-guests=true && nested_job_saves_and_resumes && test "$(stat -c %U nested/saved.1)" = ann
'
finish
