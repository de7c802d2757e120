"""Select and create the data module and the modality for the input of an audit."""

import math
import os
import statistics
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from PIL import Image

from feedlight.audit.modalities.base import Modality
from feedlight.audit.modalities.embeddings import EmbeddingsModality
from feedlight.audit.modalities.images import ImagesModality
from feedlight.audit.modalities.table import TableModality
from feedlight.audit.modalities.text_embeddings import TextEmbeddingsModality
from feedlight.audit.training import Config
from feedlight.backbones.loading import resolve_local_backbones
from feedlight.backbones.text import resolve_text_backbone
from feedlight.data.split import get_inference_batch_size
from feedlight.datamodules import ImageFiles
from feedlight.datamodules.custom.base import read_labeled_table
from feedlight.errors import require
from feedlight.readers import arrays, in_memory
from feedlight.readers.image_tables import find_image_column
from feedlight.readers.labeled_table import find_column
from feedlight.storage.instantiation import instantiate_from_config

COMMON_OPTIONS = {"label", "attribute", "id", "environment", "group_duplicates", "seed"}
EXTRA_OPTIONS = {
    "Table": {"drop", "decimal", "types", "backbone"},
    "ImageFiles": {"backbone", "image_size", "root", "concepts"},
}


def create_modality(
    source: Any,
    data_directory: Path,
    options: dict[str, Any],
    prediction_columns: Sequence[str],
    naming: dict[str, Any],
) -> tuple[Modality, Config]:
    """Create the data module that fits the source, and validate its files.

    Args:
        source: A path, or in-memory data.
        data_directory: The directory in which to save in-memory data.
        options: Arguments of the data module. `None` values are ignored.
        prediction_columns: Columns that hold a model's predictions, and must not be inputs.
        naming: The `concept_model` and `concepts` of `ImagesModality`.

    Returns:
        The modality of the data module, and the config that recreates the data module.

    Raises:
        FeedlightError: If the path does not exist, or the data module does not support an option.
    """
    if is_path := isinstance(source, str | os.PathLike):
        path = Path(source).expanduser().absolute()
    else:
        path = in_memory.save_to_directory(source, data_directory)
    options = {name: value for name, value in options.items() if value is not None}
    require(path.exists(), f"Expected `data` to be an existing file or directory, got {path}.")
    if (drop := options.get("drop")) is not None:
        options["drop"] = [drop] if isinstance(drop, str) else list(drop)
    class_name, table = "ImageFiles" if path.is_dir() else "Embeddings", None
    notes: list[str] = []
    if path.is_file() and path.suffix.lower() not in arrays.SUFFIXES:
        table = read_labeled_table(path, options.get("label"), notes)
        dropped = [find_column(table, name) for name in options.get("drop", [])]
        root = Path(options.get("root", path.parent if is_path else ".")).expanduser()
        image_column = find_image_column(table.drop(columns=dropped, errors="ignore"), root, notes)
        class_name = "ImageFiles" if image_column else "Table"
    supported = COMMON_OPTIONS | EXTRA_OPTIONS.get(class_name, set())
    given = options.keys() | ({"concepts"} if naming["concepts"] else set())
    require(
        given <= supported,
        f"{path} is read as {class_name}. Expected options from {sorted(supported)}, "
        f"got {sorted(given - supported)}.",
    )
    if class_name == "ImageFiles" and (not is_path or "root" in options):
        options["root"] = str(Path(options.get("root", ".")).expanduser().absolute())
    if class_name == "Table" and prediction_columns:
        options["drop"] = [*options.get("drop", []), *prediction_columns]
    if class_name == "Table" and "backbone" in options:
        class_name = "TextEmbeddings"
        options["backbone"] = resolve_text_backbone(str(options["backbone"]))
    # A stored config without `group_duplicates` is taken to be from an earlier release.
    init_args = resolve_local_backbones({"path": str(path), "group_duplicates": True, **options})
    config = {"class_path": f"feedlight.datamodules.{class_name}", "init_args": init_args}
    data = instantiate_from_config(config)
    if class_name in ("Table", "TextEmbeddings"):
        data.table, data.notes = table, notes  # Avoid reading the file again.
    data.setup()
    settings: dict[str, int | None] = {
        "batch_size": min(max(len(data.samples.split_indices["train"]) // 12, 16), 512),
        "evaluation_batch_size": get_inference_batch_size(
            1 if class_name == "ImageFiles" else data.input_shape[0]
        ),
    }
    if class_name == "ImageFiles" and not options.keys() & {"backbone", "image_size"}:
        settings["image_size"] = _select_image_size(data)
    for name, value in settings.items():
        setattr(data, name, value)
    init_args |= settings
    modalities: dict[str, Callable[[Any], Modality]] = {
        "Table": TableModality,
        "TextEmbeddings": TextEmbeddingsModality,
        "Embeddings": EmbeddingsModality,
        "ImageFiles": partial(ImagesModality, **naming),
    }
    return modalities[class_name](data), config


def _select_image_size(data: ImageFiles) -> int | None:
    """Return about twice the median side length, or `None` for the backbone's default size.

    Upscaling small images further takes longer and does not improve accuracy.
    """
    rows, side_lengths = data.samples.split_indices["train"].tolist(), []
    for row in rows[:: 1 + len(rows) // 100]:
        with Image.open(data.images.directory / data.images.names[row]) as image:
            side_lengths.append(max(image.size))
    image_size = 32 * max(2, math.ceil(statistics.median(side_lengths) / 16))
    return image_size if image_size < 224 else None
