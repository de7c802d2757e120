"""The stages of a run, and `fit`, which runs them on any dataset and network."""

from feedlight.training.api import fit
from feedlight.training.experiment import Discovery

__all__ = ["Discovery", "fit"]
