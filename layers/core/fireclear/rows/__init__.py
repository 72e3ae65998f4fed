"""Rows as COPY text, and the text form of each column type."""
