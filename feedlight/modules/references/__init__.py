"""The biased reference models from which environments are discovered."""
