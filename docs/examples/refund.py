#!/usr/bin/env python3
# SPDX-License-Identifier: LGPL-3.0-only
"""Takes lost time off what flux-accounting bills.

flux-accounting bills from t_run to t_inactive in its table of jobs, and has no command that
changes one job's record. Run this between the two commands of its cron job:

    flux account-fetch-job-records
    flux killbot lost --json --since=1d | refund.py /var/lib/flux/FluxAccounting.db
    flux account-update-usage

Each run of a requeued job has its own id and record, and gets its own refund. The new t_run is
worked out from actual_duration, which stays as it was, so a second refund changes nothing.
Usage that has already been counted is not lowered.
"""

import json
import sqlite3
import sys
from urllib.parse import quote

REFUND = """UPDATE jobs SET t_run = t_inactive - max(0, actual_duration - ?)
    WHERE id = ? AND actual_duration > 0"""


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    try:
        runs = [(row["lost-seconds"], str(row["job"])) for row in json.load(sys.stdin)["rows"]]
    except (ValueError, KeyError, TypeError):
        sys.exit("refund.py: the input is not that of `flux killbot lost --json --by=job`")
    try:
        with sqlite3.connect(f"file:{quote(sys.argv[1])}?mode=rw", uri=True, timeout=60) as jobs:
            jobs.executemany(REFUND, runs)
    except sqlite3.Error as error:
        sys.exit(f"refund.py: {sys.argv[1]}: {error}")


if __name__ == "__main__":
    main()
