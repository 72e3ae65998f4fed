"""Where a source is, as users write it."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from fireclear.errors import Invalid
from fireclear.model.fields import Model
from fireclear.model.schema import Schema, declared_column


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


class SourceConfig(Model):
    type: Literal["materialize", "postgres", "ami"] = "materialize"
    url: str = Field(min_length=1, max_length=4096, repr=False)
    headers: dict[str, str] = Field(default={}, repr=False, description="Sent to an AMI Center.")
    table: str | None = Field(default=None, description="By default, the source's name.")
    primary_key: Annotated[list[str], BeforeValidator(_listed)] = []
    columns: dict[str, str] = Field(default={}, description="By default, read from the catalog.")
    enums: dict[str, list[str]] = {}
    publication: str | None = Field(default=None, description="One that an administrator made.")

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.type != "postgres" and not self.primary_key:
            raise Invalid(f"a source of type {self.type} needs a primary_key")
        if self.type == "ami" and not self.columns:
            raise Invalid("a source of type ami needs its columns")
        # With the URL they go in one secret, which holds 64 KB.
        if len(self.model_dump_json(include={"headers"}).encode()) > 32_000:
            raise Invalid("headers: at most 32 KB in all")
        self.declared_schema()
        return self

    def declared_schema(self) -> Schema | None:
        """The schema, if no catalog is needed to know it."""
        columns = [declared_column(name, type, self.enums) for name, type in self.columns.items()]
        return Schema.of(columns, self.primary_key) if columns and self.primary_key else None
