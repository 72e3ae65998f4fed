"""A Materialize view as a source."""
