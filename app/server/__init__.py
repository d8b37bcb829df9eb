"""HTTP: who may call, and the endpoints."""
