"""moto's server: a second emulator, so that the tests do not rest on one's reading of AWS."""

from contextlib import contextmanager

from moto.server import ThreadedMotoServer


@contextmanager
def moto():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        yield f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    finally:
        server.stop()
