"""Adapters to the loaders and the batches of a project that uses none of feedlight's classes."""
