from fireclear.delivery.scheduler import Shares


def test_a_thousand_urls_that_hang_leave_room_for_another():
    shares, taken = Shares(), []
    for url in map(str, range(1_000)):
        taken.append(shares.room(url, url))
        shares.add(url, url, taken[-1])
    assert taken == [100] * 6 + [10] * 30 + [1] * 964
    assert (shares.room("healthy", "healthy"), shares.room("999", "999")) == (1, 0)
