"""Decisions: who may answer, who should, and how well that works. No I/O."""
