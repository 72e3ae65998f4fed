"""Create on an emulator what template.yaml declares, leaving alone what is there already."""

import json
import os
import secrets
from collections.abc import Mapping
from contextlib import suppress

from fireclear.backends.aws import clients
from fireclear.local import template
from fireclear.settings import settings

_QUEUES = {
    "DeliveryQueue": "FIRECLEAR_DELIVERY_QUEUE",
    "RetryQueue": "FIRECLEAR_RETRY_QUEUE",
    "DeadLetterQueue": "FIRECLEAR_DEAD_LETTER_QUEUE",
}


def create(stack: str) -> dict[str, str]:
    """Returns the environment that the template would give to the functions."""
    declared = {name: each.get("Properties", {}) for name, each in template.resources().items()}
    dynamodb, sqs, events = map(clients.client, ("dynamodb", "sqs", "events"))
    environment = {"FIRECLEAR_STACK": stack, "FIRECLEAR_TABLE": stack, "FIRECLEAR_BUS": stack}

    shape = "BillingMode", "AttributeDefinitions", "KeySchema", "GlobalSecondaryIndexes"
    with suppress(dynamodb.exceptions.ResourceInUseException):
        dynamodb.create_table(TableName=stack, **{part: declared["Table"][part] for part in shape})
        expiry = declared["Table"]["TimeToLiveSpecification"]
        dynamodb.update_time_to_live(TableName=stack, TimeToLiveSpecification=expiry)

    for queue, variable in _QUEUES.items():
        try:  # on another port, the emulator would make a second, empty queue of the same name
            reply = sqs.get_queue_url(QueueName=f"{stack}-{queue}")
        except sqs.exceptions.QueueDoesNotExist:
            numbers = {k: str(v) for k, v in declared[queue].items() if type(v) is int}
            reply = sqs.create_queue(QueueName=f"{stack}-{queue}", Attributes=numbers)
        environment[variable] = reply["QueueUrl"]

    with suppress(events.exceptions.ResourceAlreadyExistsException):
        events.create_event_bus(Name=stack)
    pattern = json.dumps(declared["DeliveryRule"]["EventPattern"])
    events.put_rule(Name="delivery", EventBusName=stack, EventPattern=pattern)
    reply = sqs.get_queue_attributes(
        QueueUrl=environment["FIRECLEAR_DELIVERY_QUEUE"], AttributeNames=["QueueArn"]
    )
    target = {"Id": "delivery", "Arn": reply["Attributes"]["QueueArn"]}
    events.put_targets(Rule="delivery", EventBusName=stack, Targets=[target])

    return environment | {
        "FIRECLEAR_API_TOKEN_SECRET": f"{stack}/api-token",
        "FIRECLEAR_READ_TOKEN_SECRET": f"{stack}/read-token",
    }


def token(secret: str, given: str | None = None) -> str:
    """Store the given token. With none given, keep the stored one or make one."""
    client = clients.client("secretsmanager")
    try:
        client.create_secret(Name=secret, SecretString=given or secrets.token_hex(20))
    except client.exceptions.ResourceExistsException:
        if given:
            client.put_secret_value(SecretId=secret, SecretString=given)
    return str(client.get_secret_value(SecretId=secret)["SecretString"])


def use(environment: Mapping[str, str]) -> None:
    """Run this process's handlers in that environment from now on."""
    os.environ.update(environment)
    settings.cache_clear()
