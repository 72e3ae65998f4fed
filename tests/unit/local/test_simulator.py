from fireclear.local.simulator import SimulatedTable


def test_a_bounded_table_forgets_its_oldest_rows():
    table = SimulatedTable({"id": "Integer"}, "id", keep=2)
    table.commit({"id": 1}, {"id": 2}, {"id": 3})
    assert [addition["row"] for addition in table.additions()] == [{"id": 2}, {"id": 3}]
