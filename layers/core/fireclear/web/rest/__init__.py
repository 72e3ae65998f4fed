"""The REST routes, one router for each family of paths."""
