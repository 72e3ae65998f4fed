"""Typed records over a back end. No raw item leaves this package."""
