"""Metrics, traces and logs. None of them holds a prompt, an answer or a key."""
