"""Turn prompts into numbers."""
