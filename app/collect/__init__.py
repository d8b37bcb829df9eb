"""Run prompts on the configured models and grade the answers."""
