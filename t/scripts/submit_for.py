"""Submit the jobspec on standard input on behalf of a user id, and print the job id."""

import base64
import os
import sys

import flux
from flux.job import JobID

uid = sys.argv[1]
# RFC 39's unsigned form, which only the instance owner may submit.
header = f"version\0i1\0userid\0i{uid}\0mechanism\0snone\0".encode()
parts = [base64.b64encode(part).decode() for part in (header, sys.stdin.buffer.read())]
os.environ.update(FLUX_HANDLE_USERID=uid, FLUX_HANDLE_ROLEMASK="0x1")
request = {"J": ".".join([*parts, "none"]), "urgency": 16, "flags": 0}
print(JobID(flux.Flux().rpc("job-ingest.submit", request).get()["id"]).f58)
