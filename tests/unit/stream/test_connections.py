import asyncio
import re
import threading

from fireclear.backends.aws import clients
from fireclear.local.emulator import free_port
from fireclear.model.sources import MaterializeConfig, PostgresConfig
from fireclear.store import sources, table
from fireclear.stream import connections
from tests.support.waiting import eventually


async def test_a_removed_sources_secret_goes_with_its_job(resources, monkeypatch):
    sealed = sources.seal(
        "gone", MaterializeConfig(url="postgresql://127.0.0.1:1", primary_key="id")
    )
    table.write(table.put(sources.job("release", "gone", sealed)))
    [job], write, may_reply = sources.read()[1], table.write, threading.Event()
    monkeypatch.setattr(table, "write", lambda *actions: (write(*actions), may_reply.wait(30)))
    job = asyncio.create_task(connections.run_job(job, []))
    await eventually(lambda: not sources.read()[1])
    job.cancel()  # as the term does, once it sees that the job is gone
    may_reply.set()
    secrets, named = clients.client("secretsmanager"), [{"Key": "name", "Values": [sealed.secret]}]
    await eventually(lambda: not secrets.list_secrets(Filters=named)["SecretList"], 10)


async def test_a_release_is_tried_again_less_and_less_often(resources, caplog):
    config = PostgresConfig(type="postgres", url=f"postgresql://127.0.0.1:{free_port()}")
    table.write(table.put(sources.job("release", "gone", sources.seal("gone", config))))
    job = asyncio.create_task(connections.run_job(sources.read()[1][0], []))

    def pauses():
        return [float(each) for each in re.findall(r"gone; trying again in (\S+) s", caplog.text)]

    await eventually(lambda: len(pauses()) >= 3, 10)
    job.cancel()
    assert pauses()[0] < pauses()[1] < pauses()[2]
