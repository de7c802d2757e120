"""Readers for tables, arrays, image directories and in-memory data."""
