"""One callback per environment discovery rule."""
