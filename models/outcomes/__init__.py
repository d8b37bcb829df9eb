"""Past outcomes, and the files that they come in."""
