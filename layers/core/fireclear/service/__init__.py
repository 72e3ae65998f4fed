"""The operations behind REST and GraphQL."""
