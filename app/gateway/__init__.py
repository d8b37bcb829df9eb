"""One request's way: plan, forward, record."""
