"""Inference inside callbacks, group accuracy of a split, and scalar logging."""
