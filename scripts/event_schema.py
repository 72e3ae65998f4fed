"""Print the event's JSON Schema: python scripts/event_schema.py > docs/event.schema.json"""

import json

import msgspec

from fireclear.model.events import Event

if __name__ == "__main__":
    _, components = msgspec.json.schema_components([Event])
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", **components["Event"]}
    print(json.dumps(schema, indent=2))
