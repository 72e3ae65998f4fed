"""From a query's text to a document that is valid, and cheap enough to run."""

import re
from functools import lru_cache
from typing import Any

from graphql import (
    DocumentNode,
    ExecutableDefinitionNode,
    FieldNode,
    FragmentDefinitionNode,
    FragmentSpreadNode,
    GraphQLError,
    GraphQLObjectType,
    GraphQLSchema,
    InlineFragmentNode,
    NameNode,
    SelectionSetNode,
    TypeInfo,
    TypeInfoVisitor,
    VariablesInAllowedPositionRule,
    Visitor,
    parse,
    specified_rules,
    validate,
    visit,
)

from fireclear.errors import Invalid
from fireclear.web.graphql.schema import TRIGGER

MAX_LENGTH = 256_000
MAX_TOKENS = 30_000  # a list of 10,000 values fits
MAX_SELECTIONS = 5_000  # with every fragment written out
MAX_DEPTH = 40  # a condition can be selected to its full depth
MAX_FRAGMENTS = 100


class BadDocument(Invalid):
    def __init__(self, errors: list[GraphQLError]) -> None:
        super().__init__("; ".join(error.message for error in errors))
        self.errors = errors


@lru_cache(maxsize=16)
def prepare(schema: GraphQLSchema, query: str) -> DocumentNode:
    """Raises BadDocument. The result is shared, so leave it as it is."""
    try:
        if len(query) > MAX_LENGTH:
            raise GraphQLError(f"a document has at most {MAX_LENGTH:,} characters; use variables")
        document = parse(query, max_tokens=MAX_TOKENS)
        _bound(document)
        types = TypeInfo(schema)
        visit(document, TypeInfoVisitor(types, _BareConditions(types)))
        errors = validate(schema, document, _RULES, max_errors=20)
    except GraphQLError as error:
        errors = [error]
    except RecursionError:
        errors = [GraphQLError("the document is nested too deeply")]
    if errors:
        raise BadDocument(errors)
    return document


def _bound(document: DocumentNode) -> None:
    """Count selections as if fragments were written out, stopping as soon as there are too many."""
    definitions = [d for d in document.definitions if isinstance(d, ExecutableDefinitionNode)]
    fragments = {d.name.value: d for d in definitions if isinstance(d, FragmentDefinitionNode)}
    if len(definitions) > MAX_FRAGMENTS:
        raise GraphQLError(f"a document has at most {MAX_FRAGMENTS} operations and fragments")
    count = 0
    todo: list[tuple[SelectionSetNode, int]] = [(each.selection_set, 1) for each in definitions]
    while todo:
        selections, depth = todo.pop()
        count += len(selections.selections)
        if count > MAX_SELECTIONS:
            raise GraphQLError(f"a document selects at most {MAX_SELECTIONS:,} fields")
        if depth > MAX_DEPTH:
            raise GraphQLError(f"selections nest at most {MAX_DEPTH} deep", selections)
        for node in selections.selections:
            inner = fragments.get(node.name.value) if isinstance(node, FragmentSpreadNode) else node
            holders = FieldNode, InlineFragmentNode, FragmentDefinitionNode
            if isinstance(inner, holders) and inner.selection_set:
                todo.append((inner.selection_set, depth + 1))


class _BareConditions(Visitor):
    """Turns a trigger's bare `fire` into `fire: fire_json`, and `clear` likewise."""

    def __init__(self, types: TypeInfo) -> None:
        super().__init__()
        self._types = types

    def enter_field(self, node: FieldNode, *_: Any) -> None:
        parent = self._types.get_parent_type()
        kinds = parent.interfaces if isinstance(parent, GraphQLObjectType) else [parent]
        if node.name.value in ("fire", "clear") and not node.selection_set and TRIGGER in kinds:
            node.alias = node.alias or node.name
            node.name = NameNode(value=f"{node.name.value}_json")


class _VariablePositions(VariablesInAllowedPositionRule):
    """tycostream's documents declare a BigInt's variable as a String. It is checked later."""

    _EXACT = re.compile(r"expecting type '\[?(BigInt|Decimal)(Comparison)?[]!]*'")

    def report_error(self, error: GraphQLError) -> None:
        if not self._EXACT.search(error.message):
            super().report_error(error)


_RULES = [
    _VariablePositions if rule is VariablesInAllowedPositionRule else rule
    for rule in specified_rules
]
