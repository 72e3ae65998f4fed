"""A full disk, as one process and its children see it."""

import resource
from contextlib import contextmanager, suppress

import psutil


def limit_writes(pid, size=resource.RLIM_INFINITY):
    """Each write past `size` bytes of any file fails. Lowering the limit needs no privilege."""
    for each in [parent := psutil.Process(pid), *parent.children(recursive=True)]:
        with suppress(ProcessLookupError):
            resource.prlimit(each.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


@contextmanager
def full_disk(pid):
    limit_writes(pid, 0)
    try:
        yield
    finally:
        limit_writes(pid)
