"""The LightningCLI behind `fit`, `validate`, `test` and `predict`."""

from feedlight.cli.lightning_cli import FeedlightCLI

__all__ = ["FeedlightCLI"]
