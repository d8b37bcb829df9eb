"""Correct a profile's predictions from what live traffic shows."""
