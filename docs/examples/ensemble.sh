#!/bin/sh
# SPDX-License-Identifier: LGPL-3.0-only
# An ensemble that keeps its finished members. After a requeue the script runs from its start, and
# `flux killbot once` skips each member that had succeeded.
#
#   flux batch -N2 --preemptible --requeue ./ensemble.sh 1000 ./simulate
#
# It runs `./simulate 1` to `./simulate 1000`, and fails if one of them does.
members=$1 && shift

flux submit --cc="1-$members" --quiet --wait --output='member.{cc}.out' \
	flux killbot once "$@" '{cc}'
