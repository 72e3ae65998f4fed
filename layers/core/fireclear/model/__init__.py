"""The vocabulary: sources, triggers, destinations, mutes and events."""
