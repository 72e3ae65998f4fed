"""The delivery worker as a process of its own, to be killed: `python -m tests.support.worker`."""

import sys

from fireclear.local import pollers
from fireclear.runtime import Runtime

if __name__ == "__main__":
    with pollers.polling(Runtime.deployed()):
        sys.stdin.read()  # so that it ends with whoever started it
