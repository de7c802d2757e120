"""Detect, explain and remove a shortcut in a custom dataset."""

from feedlight.audit.pipeline import audit

__all__ = ["audit"]
