"""Load models with transformers, which the optional extra `pretrained` installs."""

import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import torch

from feedlight.errors import FeedlightError


def load_pretrained[T](load: Callable[[bool], T], description: str, model_kind: str) -> T:
    """Load from local files if possible, because asking the Hub stalls without a network.

    Args:
        load: Imports transformers and loads the model. Its argument is `local_files_only`.
        description: The model's role and name, for error messages.
        model_kind: The kind of model that `load` accepts, for error messages.

    Returns:
        The result of `load`.

    Raises:
        FeedlightError: If transformers cannot be imported, or the model cannot be loaded.
    """
    try:
        with _isolate_loading():
            try:
                return load(True)
            except (OSError, ValueError, TypeError):  # Not downloaded, or only in part.
                return load(False)
    except ImportError as error:
        raise FeedlightError(
            f"Cannot import a dependency of {description}: {error}\n"
            "Run `pip install 'feedlight[pretrained]'`."
        ) from error
    except Exception as error:  # The hub client and the file parsers share no base class.
        raise FeedlightError(
            f"Cannot load {description}: {error}\n"
            f"Expected the Hugging Face name or the directory of {model_kind}. "
            "Check the name, and the network connection if the model is not downloaded yet."
        ) from error


@contextmanager
def _isolate_loading() -> Iterator[None]:
    """Hide irrelevant output of transformers, and restore the RNG and warning filters on exit."""
    with warnings.catch_warnings(), torch.random.fork_rng(devices=[]), ExitStack() as stack:
        from transformers.utils.logging import set_tqdm_hook

        previous_hook = set_tqdm_hook(
            lambda factory, args, kwargs: factory(*args, **{**kwargs, "disable": True})
        )
        stack.callback(set_tqdm_hook, previous_hook)

        def filter_record(record: logging.LogRecord) -> bool:
            message = record.getMessage()
            # A checkpoint may include a pretraining head, which the loaded class does not use.
            is_unused_head = "LOAD REPORT" in message and "MISMATCH" not in message
            is_unused_head &= "MISSING" not in message
            # SigLIP's configuration has out-of-range default token IDs, which it never uses.
            return not is_unused_head and "_token_id must be" not in message

        for name in ("configuration_utils", "modeling_utils"):
            logger = logging.getLogger(f"transformers.{name}")
            logger.addFilter(filter_record)
            stack.callback(logger.removeFilter, filter_record)
        yield
