import tracemalloc

from websockets.frames import Frame, Opcode

from fireclear.engine.watch_cost import Cost
from fireclear.web.live.message_batch import MessageBatch


class Rows:
    cost = Cost(1, 0.01)

    def encode(self, changes):
        return [after.encode() for _, _, after in changes]


def test_ids_of_any_length_get_whole_frames():
    rows = ["x" * length for length in (1, 120, 125, 65_530, 70_000)]  # around each size of header
    batch = MessageBatch([("key", None, row) for row in rows], rows, Rows())
    for ending in b"}", b',"id":"long"}', b',"id":1}', b"}":
        frames = [Frame(Opcode.TEXT, row.encode() + ending).serialize(mask=False) for row in rows]
        assert batch.frames(ending) == b"".join(frames)


def test_a_batch_that_others_have_read_takes_no_more_than_its_size():
    batch = MessageBatch([("key", None, "x" * 10_000)] * 100, ["x" * 10_000] * 100, Rows())
    tracemalloc.start()
    try:
        for length in range(20):
            batch.frames(b"1" * length + b"}")
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert batch.encoded_size == 1_000_000
    assert held < 1.3 * batch.encoded_size
