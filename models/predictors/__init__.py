"""Predict each model's quality and output length for a prompt."""
