"""Command-line parsing that does not import torch."""
