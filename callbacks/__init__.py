"""Lightning callbacks. Discovery rules and `EnvironmentCallback` suit any LightningModule."""

from feedlight.callbacks.diagnostics import PartitionDiagnostics, ShortcutDiagnostics
from feedlight.callbacks.discovery.base import PartitionCallback
from feedlight.callbacks.discovery.eiil import EIIL
from feedlight.callbacks.discovery.error_set import ErrorSet
from feedlight.callbacks.discovery.feed import FeedPartitionCallback
from feedlight.callbacks.discovery.george import GEORGE
from feedlight.callbacks.discovery.scoring import samplewise
from feedlight.callbacks.discovery.xrm import XRM
from feedlight.callbacks.environments import EnvironmentCallback
from feedlight.callbacks.selection import ModelSelection

__all__ = [
    "EIIL",
    "GEORGE",
    "XRM",
    "EnvironmentCallback",
    "ErrorSet",
    "FeedPartitionCallback",
    "ModelSelection",
    "PartitionCallback",
    "PartitionDiagnostics",
    "ShortcutDiagnostics",
    "samplewise",
]
