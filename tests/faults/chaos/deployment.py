"""The units as AWS would run them, each a process that can be killed, behind a faulty AWS."""

import os
import signal
import subprocess
import sys
from contextlib import suppress

import httpx

from fireclear.local import template
from fireclear.local.state import offline
from tests.support.emulator import free_port
from tests.support.runtimes import environment, on_aws
from tests.support.tokens import API_TOKEN
from tests.support.waiting import until


class Unit:
    def __init__(self, role, deployment):
        self.role, self.port, self._deployment = role, free_port(), deployment
        self.frozen = False
        self.start()

    def start(self):
        deployment = self._deployment
        with (deployment.folder / f"{self.role}-{self.port}.log").open("ab") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "tests.faults.chaos.unit", self.role, *deployment.without],
                cwd=template.ROOT,
                env=deployment.environment | {"FIRECLEAR_PORT": str(self.port)},
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
            )

    def end(self, how=signal.SIGKILL):
        self.process.send_signal(how)
        self.process.communicate(timeout=60)
        self.frozen = False

    def restart(self, how=signal.SIGKILL):
        self.end(how)
        self.start()

    def freeze(self, frozen=True):
        self.frozen = frozen
        self.process.send_signal(signal.SIGSTOP if frozen else signal.SIGCONT)

    @property
    def status(self):
        with suppress(httpx.TransportError):
            if not self.frozen:
                return self._deployment.http.get(self.url("/health"), timeout=2).json()["status"]
        return None

    def url(self, path):
        return f"http://127.0.0.1:{self.port}{path}"


class Deployment:
    """Two stream tasks, two delivery workers and the API."""

    def __init__(self, folder, aws_url, without=()):
        self.folder, self.without = folder, without
        settings = on_aws(aws_url).runtime().settings
        self.environment = os.environ | offline(aws_url) | environment(settings)
        self.environment |= {
            "FIRECLEAR_LEASE_SECONDS": "1.5",
            "FIRECLEAR_WEBHOOK_SECONDS": "3",  # a killed worker's claims last 1.4 times this
            "POWERTOOLS_METRICS_DISABLED": "true",
        }
        headers = {"Authorization": f"Bearer {API_TOKEN}"}
        self.http = httpx.Client(headers=headers, timeout=40, trust_env=False)

    def __enter__(self):
        self.tasks = [Unit("stream", self), Unit("stream", self)]
        self.workers = [Unit("deliver", self), Unit("deliver", self)]
        self.api = Unit("api", self)
        return self

    def __exit__(self, *failure):
        for unit in [*self.tasks, *self.workers, self.api]:
            unit.end()
        self.http.close()

    def active(self):
        return until(lambda: next((t for t in self.tasks if t.status == "active"), None), 60)

    def call(self, method, path, body=None, accept=lambda reply: True):
        """Repeat a request, as a client would, until the API takes it."""

        def attempt():
            with suppress(httpx.TransportError):
                response = self.http.request(method, self.api.url(f"/v1{path}"), json=body)
                if method == "DELETE" and response.status_code in (204, 404):
                    return [None]
                assert response.is_success or response.status_code in (409, 503), response.text
                if response.is_success and accept(response.json()):
                    return [response.json()]
            return None

        return until(attempt, 120)[0]

    def put_trigger(self, source, name, spec):
        path, body = f"/sources/{source}/triggers/{name}", {"name": name, **spec}
        self.call("PUT", path, body, lambda trigger: trigger["status"] in ("armed", "disabled"))
