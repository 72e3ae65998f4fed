"""The delivery worker as a process of its own, to be killed.

`python -m tests.support.worker` is on AWS, or on SQLite if it is given the file.
"""

import sys
from pathlib import Path

from fireclear.runtime import Runtime
from fireclear.settings import Settings
from fireclear.store.store import Store
from tests.support.deliveries import delivering


def main(file=None):
    settings = Settings()
    store = Store.on_sqlite(Path(file), settings) if file else Store.on_aws(settings)
    with delivering(Runtime(settings, store)):
        sys.stdin.read()  # so that it ends with whoever started it


if __name__ == "__main__":
    main(*sys.argv[1:])
