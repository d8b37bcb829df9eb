"""The Chat Completions protocol: what callers send, what upstreams get, and what comes back."""
