"""The `carrot` command."""
