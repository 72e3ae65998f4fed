"""Conditions: parsed from text or a JSON tree, checked against a schema, and compiled."""
