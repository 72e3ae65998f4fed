"""`make chaos`: random histories and faults against the real processes, judged by an oracle."""

import argparse
import json
import os
import random
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from fireclear.local.state import offline
from tests.faults.chaos.run import chaos, is_clean
from tests.faults.chaos.unit import SAFEGUARDS
from tests.support.emulator import emulator
from tests.support.postgres import Postgres

parser = argparse.ArgumentParser(prog="make chaos ARGS=", description=__doc__)
parser.add_argument("--seed", type=int, default=random.randrange(1_000_000))
parser.add_argument("--transitions", type=int, default=10_000, help="at least, for each source")
parser.add_argument("--faults", type=int, default=130, help="at least")
parser.add_argument("--without", choices=SAFEGUARDS, action="append", default=[])
asked = parser.parse_args()

folder = Path(tempfile.mkdtemp(prefix="fireclear-chaos-"))
print(f"Seed {asked.seed}. The processes log to {folder}", flush=True)
with ExitStack() as parts:
    endpoint = parts.enter_context(emulator(folder))
    os.environ.update(offline(endpoint))
    database = parts.enter_context(Postgres()).database()
    report = chaos(
        folder, endpoint, asked.seed, asked.transitions, asked.faults, database, asked.without
    )
print(json.dumps(report, indent=2))
sys.exit(0 if is_clean(report) else f"FAILED. Run it again with ARGS='--seed {asked.seed}'")
