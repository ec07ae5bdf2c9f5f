#!/bin/bash
# SPDX-License-Identifier: LGPL-3.0-only
# A task that saves on SIGUSR1, once the file `go` lets it, and has nothing to do when it has saved.
# It notes each step in a file of that name, with its rank.

me=${FLUX_TASK_RANK:-0}
test ! -e "saved.$me" || exec touch "resumed.$me"
save() {
	touch "warned.$me"
	until test -e go || test -e "go.$me"; do sleep 0.1; done
	touch "saved.$me"
	exit 0
}
trap save USR1
touch "ready.$me"
while :; do sleep 0.1; done
