"""The starter profile: difficulty and answer length by tier, for models that have no outcomes yet."""
