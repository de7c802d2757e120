"""Column schemas and the encoders that convert raw inputs to features."""
