"""The configured models: their addresses, prices, failures and health."""
