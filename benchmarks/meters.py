"""What a process has used, as Linux counts it."""

import os
import re
import time
from contextlib import suppress
from pathlib import Path


def cpu_seconds(pid: int) -> float:
    """User and system time of all its threads. The id is the one that `clock_getcpuclockid` gives."""
    return time.clock_gettime(~pid << 3 | 2)


def server_cpu_seconds(pid: int) -> float:
    """The time of a process and of its children, both running and ended. Postgres is many processes."""
    while True:
        with suppress(OSError):  # A child has just ended.
            children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
            ended = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[13:15]
            running = sum(map(cpu_seconds, map(int, children)))
            return cpu_seconds(pid) + running + sum(map(int, ended)) / os.sysconf("SC_CLK_TCK")
        cpu_seconds(pid)  # It raises if the server itself is gone.


def main_thread_seconds(pid: int) -> float:
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9


def megabytes(pid: int, *, peak: bool = False) -> float:
    """Resident memory."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.findall(rf"{'VmHWM' if peak else 'VmRSS'}:\s*(\d+)", status)[0]) * 1024 / 1e6
