"""What a key may do: its models, weights, rates and budget."""
