"""Convert checkpoints of earlier format versions, in memory."""

import json
from typing import Any


def find_data_state(checkpoint: dict[str, Any]) -> dict[str, Any] | None:
    """Return the state of a `CustomDataModule`, which Lightning stores under its class name.

    Args:
        checkpoint: A loaded checkpoint.
    """
    states = (entry for entry in checkpoint.values() if isinstance(entry, dict))
    return next((state for state in states if state.keys() >= {"classes", "inputs"}), None)


def migrate_checkpoint(checkpoint: dict[str, Any]) -> None:
    """Make a table's schema of format version 1 encode its inputs exactly as it did.

    Args:
        checkpoint: A loaded checkpoint with valid metadata. It is modified in place.
    """
    metadata, state = checkpoint["feedlight"], find_data_state(checkpoint)
    if metadata["format_version"] > 1 or state is None or state["inputs"].get("kind") != "table":
        return
    for column in state["inputs"]["columns"]:
        # Version 1 treated units, bounds and zone names as missing values.
        column["basic_syntax"] = True
    match metadata.get("config"):
        case {"data": {"class_path": "feedlight.datamodules.Table", "init_args": dict(init_args)}}:
            # Inferring the types again could change the features that the weights expect.
            init_args["schema"] = json.dumps(state["inputs"])
