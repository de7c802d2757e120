"""SIGTERM handling: exit immediately, with a nonzero status."""

import signal
import sys
import threading
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer


class SigtermHandler(Callback):
    """A callback that replaces the SIGTERM handler that Lightning installs for each stage.

    Lightning's handler exits with status 0, has no effect in a stage's last batch, and under DDP
    starts a broadcast that the other ranks do not expect. If the application has installed a
    handler, that one takes precedence.
    """

    def __init__(self) -> None:
        existing_handler = signal.getsignal(signal.SIGTERM)
        self.handler = existing_handler if callable(existing_handler) else _exit_on_signal

    def _install_handler(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, self.handler)

    on_train_start = on_validation_start = on_test_start = on_predict_start = _install_handler


def _exit_on_signal(signal_number: int, _: Any) -> None:
    sys.exit(128 + signal_number)
