import pytest

from fireclear.backends.aws import clients
from fireclear.store import table

pytestmark = pytest.mark.usefixtures("resources")


def test_a_failed_condition_writes_nothing_and_says_which_it_was():
    table.write(table.put({"pk": "a", "sk": "1", "count": 1}))
    with pytest.raises(table.Refused) as refused:
        table.write(
            table.put({"pk": "b", "sk": "1"}),
            table.update(("a", "1"), "SET #count = :new", "#count = :old", new=3, old=2),
        )
    assert refused.value.places == [1]
    assert table.get_many([("a", "1"), ("b", "1")]).keys() == {("a", "1")}
    assert table.get(("a", "1"))["count"] == 1


@pytest.mark.parametrize("backwards", [False, True])
@pytest.mark.parametrize("index", [None, "by_source"])
def test_pages_merge_shards_in_order(index, backwards):
    names = [f"n{n:02}" for n in range(25)]
    for name in names:
        partition = f"things#{table.shard(name)}"
        item = {"pk": partition, "sk": name, "by_source": partition, "place": name, "name": name}
        table.write(table.put(item))
    seen, cursor = [], None
    for _ in range(3):
        items, cursor = table.page(
            table.shards("things"), 10, cursor, index=index, backwards=backwards
        )
        seen += [item["name"] for item in items]
    assert (seen, cursor) == (sorted(names, reverse=backwards), None)


def test_an_item_from_a_later_release_is_not_misread(resources):
    item = {"pk": {"S": "a"}, "sk": {"S": "1"}, "v": {"N": str(table.FORMAT + 1)}}
    clients.client("dynamodb").put_item(TableName=resources["FIRECLEAR_TABLE"], Item=item)
    with pytest.raises(RuntimeError, match="later release"):
        table.get(("a", "1"))
