"""Benchmarks that add label noise and a synthetic shortcut to real data."""

from feedlight.datamodules.planted.base import PlantedShortcut

__all__ = ["PlantedShortcut"]
