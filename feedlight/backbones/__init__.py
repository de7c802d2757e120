"""Pretrained backbones, for fine-tuning or for cached frozen features."""

from feedlight.backbones.pretrained import Pretrained

__all__ = ["Pretrained"]
