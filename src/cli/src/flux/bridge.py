"""The command's way into Flux: a JSON request a line in, a JSON reply a line out.

A request is {"op": NAME, "args": [...]}. A reply is {"ok": VALUE}, or
{"error": {"errno": NAME, "message": TEXT}}. This runs on Python 3.6 and later.
"""

# Python 3.6 has no dict[...], list[...] or X | None.
# ruff: noqa: UP006, UP035, UP045

import errno
import json
import pwd
import signal
import sys
from typing import Any, Dict, List, Optional

import flux
import flux.kvs
from flux.job import JobID


class Bridge:
    """Each method is an op."""

    handle: Any = None

    def connect(self, uri: Optional[str]) -> str:
        """Returns the prefix with which Flux writes job ids in this locale."""
        self.handle = flux.Flux(uri) if uri else flux.Flux()
        return str(JobID(0).f58[0])

    def rpc(self, topic: str, payload: Dict[str, Any]) -> Any:
        return self.handle.rpc(topic, payload).get()

    def attribute(self, name: str) -> str:
        return str(self.handle.attr_get(name))

    def job_id(self, text: str) -> int:
        return int(JobID(text))

    def kvs_keys(self, directory: str) -> List[str]:
        return list(flux.kvs.get_dir(self.handle, directory).keys())

    def kvs_text(self, key: str) -> str:
        value = flux.kvs.get(self.handle, key)
        if isinstance(value, bytes):
            return value.decode(errors="replace")
        # Flux decodes a value that happens to be one JSON document.
        return value if isinstance(value, str) else json.dumps(value)

    def user_name(self, uid: int) -> str:
        return pwd.getpwuid(uid).pw_name


def answer(bridge: Bridge, line: bytes) -> Dict[str, Any]:
    request = json.loads(line.decode())
    try:
        return {"ok": getattr(bridge, request["op"])(*request["args"])}
    except OSError as error:
        name = errno.errorcode.get(error.errno or 0, "EIO")
        return {"error": {"errno": name, "message": str(error.strerror or error)}}
    except (KeyError, ValueError) as error:
        return {"error": {"errno": "EINVAL", "message": str(error)}}


def main() -> None:
    # End with the command, and as quietly.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    bridge = Bridge()
    for line in sys.stdin.buffer:
        print(json.dumps(answer(bridge, line)), flush=True)


if __name__ == "__main__":
    main()
