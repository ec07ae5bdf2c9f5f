#!/bin/bash
# SPDX-License-Identifier: LGPL-3.0-only
# A batch script that passes the warning on by itself, as the manual of release 0.1 had it.

(flux --parent job wait-event -qm type=preempt "$(flux getattr jobid)" exception && flux job killall -fs USR1) &

flux run -N1 --requires=rank:1 "$@"
