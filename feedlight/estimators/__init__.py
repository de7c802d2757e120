"""Closed-form and convex estimators on fixed features."""
