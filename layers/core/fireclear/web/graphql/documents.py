"""From a query's text to a document that is valid, and cheap enough to run."""

from collections import Counter
from collections.abc import Sequence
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
    OperationDefinitionNode,
    SelectionSetNode,
    TypeInfo,
    TypeInfoVisitor,
    ValidationContext,
    VariablesInAllowedPositionRule,
    Visitor,
    get_named_type,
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
MAX_COMPARISONS = 20_000  # validation compares each field with every other of its name and place

_CACHED_LENGTH = 8_000  # a longer document can take megabytes
_EXACT_TYPES = {"BigInt", "Decimal", "BigIntComparison", "DecimalComparison"}


class BadDocument(Invalid):
    def __init__(self, errors: list[GraphQLError], unknown_sources: Sequence[str] = ()) -> None:
        super().__init__("; ".join(error.message for error in errors))
        self.errors = errors
        self.unknown_sources = unknown_sources  # that it subscribes to


def prepare(schema: GraphQLSchema, query: str) -> DocumentNode:
    """Raises BadDocument. The result may be shared, so leave it as it is."""
    return (_prepare if len(query) > _CACHED_LENGTH else _cached)(schema, query)


def _prepare(schema: GraphQLSchema, query: str) -> DocumentNode:
    types = TypeInfo(schema)
    fields = _Fields(schema, types)
    try:
        if len(query) > MAX_LENGTH:
            raise GraphQLError(f"a document has at most {MAX_LENGTH:,} characters; use variables")
        document = parse(query, max_tokens=MAX_TOKENS)
        _bound(document)
        visit(document, TypeInfoVisitor(types, fields))
        errors = validate(schema, document, _RULES, max_errors=20)
    except GraphQLError as error:
        errors = [error]
    except RecursionError:
        errors = [GraphQLError("the document is nested too deeply")]
    if errors:
        raise BadDocument(errors, fields.unknown_sources)
    return document


_cached = lru_cache(maxsize=16)(_prepare)


def _bound(document: DocumentNode) -> None:
    """Count selections as if fragments were written out, stopping as soon as there are too many."""
    definitions = [d for d in document.definitions if isinstance(d, ExecutableDefinitionNode)]
    fragments = {d.name.value: d for d in definitions if isinstance(d, FragmentDefinitionNode)}
    if len(definitions) > MAX_FRAGMENTS:
        raise GraphQLError(f"a document has at most {MAX_FRAGMENTS} operations and fragments")
    count, comparisons = 0, 0
    # A path has the names in the response, after the number of its definition.
    seen: Counter[tuple[int | str, ...]] = Counter()
    todo: list[tuple[SelectionSetNode, int, tuple[int | str, ...]]] = [
        (each.selection_set, 1, (number,)) for number, each in enumerate(definitions)
    ]
    while todo:
        selections, depth, path = todo.pop()
        count += len(selections.selections)
        if count > MAX_SELECTIONS:
            raise GraphQLError(f"a document selects at most {MAX_SELECTIONS:,} fields")
        if depth > MAX_DEPTH:
            raise GraphQLError(f"selections nest at most {MAX_DEPTH} deep", selections)
        for node in selections.selections:
            inner = fragments.get(node.name.value) if isinstance(node, FragmentSpreadNode) else node
            inner_path = path
            if isinstance(node, FieldNode):
                inner_path = *path, (node.alias or node.name).value
                length = sum(each.loc.end - each.loc.start for each in node.arguments if each.loc)
                comparisons += seen[inner_path] * (1 + length // 4)
                seen[inner_path] += 1
            holders = FieldNode, InlineFragmentNode, FragmentDefinitionNode
            if isinstance(inner, holders) and inner.selection_set:
                todo.append((inner.selection_set, depth + 1, inner_path))
    if comparisons > MAX_COMPARISONS:
        raise GraphQLError("its repeated fields need too many comparisons; select each one once")


class _Fields(Visitor):
    """Notes unknown sources. Turns a trigger's bare `fire` into `fire: fire_json`, and `clear`."""

    def __init__(self, schema: GraphQLSchema, types: TypeInfo) -> None:
        super().__init__()
        self.unknown_sources: list[str] = []
        self._schema, self._types = schema, types

    def enter_field(self, node: FieldNode, *_: Any) -> None:
        parent = self._types.get_parent_type()
        if parent and parent is self._schema.subscription_type and not self._types.get_field_def():
            self.unknown_sources.append(node.name.value)
        kinds = parent.interfaces if isinstance(parent, GraphQLObjectType) else [parent]
        if node.name.value in ("fire", "clear") and not node.selection_set and TRIGGER in kinds:
            node.alias = node.alias or node.name
            node.name = NameNode(value=f"{node.name.value}_json")


class _VariablePositions(VariablesInAllowedPositionRule):
    """tycostream's documents declare a BigInt's variable as a String. It is checked later."""

    def __init__(self, context: ValidationContext) -> None:
        super().__init__(context)
        self._exact: set[int] = set()  # the ids of the variables' uses as such a type

    def enter_document(self, document: DocumentNode, *_: Any) -> None:
        for each in document.definitions:
            if isinstance(each, OperationDefinitionNode | FragmentDefinitionNode):
                for usage in self.context.get_variable_usages(each):
                    if usage.type and get_named_type(usage.type).name in _EXACT_TYPES:
                        self._exact.add(id(usage.node))

    def report_error(self, error: GraphQLError) -> None:
        if self._exact.isdisjoint(map(id, error.nodes or ())):
            super().report_error(error)


_RULES = [
    _VariablePositions if rule is VariablesInAllowedPositionRule else rule
    for rule in specified_rules
]
