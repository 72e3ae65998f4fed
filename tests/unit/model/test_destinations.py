import pytest
from pydantic import ValidationError

from fireclear import clock
from fireclear.model.destinations import Destination, DestinationSpec

URL = "https://user:hush@hooks.test:8443/path?query"


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"url": None}, "needs a url"),
        ({"format": "pagerduty"}, "needs a routing_key"),
        ({"routing_key": "hush"}, "only for the pagerduty format"),
        ({"retry_for": "8d"}, "at most 7d"),
        ({"secret": "hush!"}, "whsec_"),
        ({"headers": {"X-Key": "hush\r\nHost: other"}}, "X-Key must be one line"),
        ({"headers": {"X-Key: hush": ""}}, "name of header 1"),
        ({"headers": {"Webhook-Signature": "hush"}}, "set by fireclear"),
        ({"headers": {"X-Key": "hush", "x-key": "hush"}}, "given twice"),
    ],
)
def test_a_bad_field_is_refused_without_quoting_a_secret(fields, cause):
    with pytest.raises(ValidationError, match=cause) as refusal:
        DestinationSpec(**{"url": URL} | fields)
    assert "hush" not in str(refusal.value)


def test_what_is_shown_holds_no_credential():
    destination = Destination.new(DestinationSpec(url=URL, headers={"X-Key": "hush"}))
    assert destination.shown(admin=True)["url"] == "https://hooks.test:8443/path?query"
    assert destination.shown(admin=False)["url"] == "https://hooks.test:8443"
    slack = destination.revised(DestinationSpec(url=URL, format="slack"), clock.now())
    assert slack.shown(admin=True)["url"] == "https://hooks.test:8443"
    everything = f"{destination!r}{destination.shown(admin=True)}"
    assert "hush" not in everything
    assert destination.secret not in everything


def test_an_edit_keeps_the_secret_and_a_new_secret_overlaps_the_old_for_a_day():
    first = Destination.new(DestinationSpec(url=URL))
    assert first.revised(DestinationSpec(url=URL), clock.now()) == first
    assert (
        first.revised(DestinationSpec(url=URL, retry_for="1h"), clock.now()).secret == first.secret
    )
    given = "whsec_" + "A" * 32
    second = first.revised(DestinationSpec(url=URL, secret=given), clock.now())
    assert second.signing_secrets(clock.now()) == [given, first.secret]
    assert second.signing_secrets(clock.now() + clock.DAY) == [given]
