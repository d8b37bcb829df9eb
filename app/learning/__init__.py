"""Learning from traffic: record, explore, shadow, refit."""
