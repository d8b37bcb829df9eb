"""The gateway's throughput beside other gateways."""
