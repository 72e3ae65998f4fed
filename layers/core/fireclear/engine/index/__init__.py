"""Finds the few conditions that may be true of a row, without testing them all."""
