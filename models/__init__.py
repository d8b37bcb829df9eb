"""What is learned: outcomes, encoders, predictors and the profile format."""
