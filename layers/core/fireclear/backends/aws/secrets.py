"""Secrets, in Secrets Manager."""

from contextlib import suppress
from typing import Any

from fireclear.backends.aws.clients import client, store_errors
from fireclear.errors import SecretMissing


class AwsSecrets:
    def __init__(self, endpoint: str | None) -> None:
        self._endpoint = endpoint

    @property
    def _client(self) -> Any:
        return client("secretsmanager", self._endpoint)

    @store_errors()
    def get(self, name: str) -> str:
        errors = self._client.exceptions
        try:
            return str(self._client.get_secret_value(SecretId=name)["SecretString"])
        # A secret that is scheduled for deletion gives InvalidRequestException.
        except (errors.ResourceNotFoundException, errors.InvalidRequestException):
            raise SecretMissing(name) from None

    @store_errors()
    def put(self, name: str, value: str) -> None:
        try:
            self._client.create_secret(Name=name, SecretString=value)
        except self._client.exceptions.ResourceExistsException:
            self._client.put_secret_value(SecretId=name, SecretString=value)

    @store_errors()
    def delete(self, name: str) -> None:
        errors = self._client.exceptions
        with suppress(errors.ResourceNotFoundException, errors.InvalidRequestException):
            self._client.delete_secret(SecretId=name, ForceDeleteWithoutRecovery=True)
