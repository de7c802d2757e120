"""Datasets of image files."""

from feedlight.datamodules.photographs.base import Photographs

__all__ = ["Photographs"]
