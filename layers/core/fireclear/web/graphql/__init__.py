"""GraphQL, generated for each source."""
