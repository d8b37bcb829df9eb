"""Measure routers on prompts that they were not fitted on."""
