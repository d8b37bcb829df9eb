"""The settings schema, the capability table and the shipped configurations."""
