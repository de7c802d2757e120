"""Write in-memory data to files that the data modules can read."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from PIL import Image, ImageOps
from scipy.sparse import issparse
from torch.utils.data import Dataset, IterableDataset

from feedlight.errors import FeedlightError, require
from feedlight.readers.arrays import convert_to_dense
from feedlight.readers.tables import NOTES_KEY, clean_table

ITEM_FIELDS = ("inputs", "label", "attribute")


def save_to_directory(data: Any, directory: Path) -> Path:
    """Save data as a Parquet table or an `.npz` file, and images as PNG or TIFF files.

    Args:
        data: A DataFrame; a mapping of arrays; a tuple of inputs, labels and optionally
            attributes; a Dataset of such tuples; or only inputs. Inputs are vectors, a sparse
            matrix, strings or images.
        directory: The output directory. Created if it does not exist.

    Returns:
        The path of the table or `.npz` file.
    """
    directory.mkdir(exist_ok=True)
    if issparse(data):
        data = (data,)
    if isinstance(data, tuple):
        _validate_tuple(data)
    if isinstance(data, tuple) and isinstance(data[0], pd.DataFrame):
        for name, values in zip(ITEM_FIELDS[1:], data[1:], strict=False):
            require(
                name not in data[0], f"The inputs have a `{name}` column. Pass only the inputs."
            )
            data = (data[0].assign(**{name: _to_array(values)}), *data[1:])
        data = data[0]
    if isinstance(data, pd.DataFrame):
        return _save_table(data, directory)
    is_mapping = isinstance(data, Mapping)
    if isinstance(data, tuple) and (issparse(data[0]) or not _is_image(next(iter(data[0]), None))):
        data = dict(zip(ITEM_FIELDS, data, strict=False))
    elif not isinstance(data, Mapping):
        data = _collect_items(data, directory)
    arrays: dict[str, Any] = {str(name): _to_array(data[name]) for name in data}
    is_table = is_mapping and all(array.ndim == 1 for array in arrays.values())
    if is_table or "path" in arrays or arrays.get("inputs", np.empty(0)).dtype.kind == "U":
        lengths = {name: len(array) for name, array in arrays.items()}
        require(len(set(lengths.values())) == 1, f"Expected arrays of one length, got {lengths}.")
        return _save_table(pd.DataFrame(arrays), directory)
    np.savez(directory / "arrays.npz", **arrays)
    return directory / "arrays.npz"


def _validate_tuple(data: tuple[Any, ...]) -> None:
    require(1 <= len(data) <= 3, f"Expected a tuple of {ITEM_FIELDS}, got {len(data)} elements.")
    lengths = [values.shape[0] if issparse(values) else len(values) for values in data]
    require(len(set(lengths)) == 1, f"Expected as many labels as inputs, got {lengths}.")


def _save_table(table: pd.DataFrame, directory: Path) -> Path:
    """Save all rows, and the notes of the conversion, which `read_table` then reports."""
    notes: list[str] = []
    table = clean_table(table, "The DataFrame", keep_empty_rows=True, notes=notes)
    table.attrs = {NOTES_KEY: notes}
    for name in table.columns[table.dtypes == "object"]:
        if isinstance(next(iter(table[name].dropna()), None), torch.Tensor):
            table[name] = table[name].map(_to_array, na_action="ignore")
    try:
        table.to_parquet(directory / "table.parquet", index=False)
    except pa.ArrowException as error:
        cause = "; ".join(map(str, error.args))
        raise FeedlightError(f"Expected one type per DataFrame column: {cause}.") from error
    return directory / "table.parquet"


def _collect_items(data: Any, directory: Path) -> dict[str, list[Any]]:
    """Transpose items into columns. Images are saved one by one, as they may not fit in memory."""
    if isinstance(data, tuple):
        data = zip(*data, strict=True)
    elif isinstance(data, Dataset) and not isinstance(data, IterableDataset):
        data = map(data.__getitem__, range(len(data)))  # type: ignore[arg-type]
        data = (tuple(item) if isinstance(item, list) else item for item in data)
    columns: dict[str, list[Any]] = {}
    for index, item in enumerate(data):
        require(not isinstance(item, Mapping), "Expected (input, label) items, got a mapping.")
        fields = dict(zip(ITEM_FIELDS, item if isinstance(item, tuple) else [item], strict=False))
        if _is_image(fields["inputs"]):
            fields["path"] = _save_image(_to_image(fields.pop("inputs")), directory / str(index))
        for name, value in fields.items():
            columns.setdefault(name, []).append(_to_array(value).squeeze())
    require(columns, "Expected at least one sample in `data`, got none.")
    return columns


def _to_array(values: Any) -> np.ndarray:
    if issparse(values):
        return convert_to_dense(values)
    if isinstance(values, torch.Tensor):
        values = values.to_dense()
        return (values.float() if values.is_floating_point() else values).numpy(force=True)
    array = np.asarray(values)
    if array.dtype != object:
        return array
    if array.ndim == 1 and len(array) and np.ndim(array[0]) == 1:  # A Series of vectors.
        return np.stack(array.tolist())
    return np.where(pd.isna(array), "", array).astype(str)  # Otherwise `None` becomes a class.


def _save_image(image: Image.Image, stem: Path) -> str:
    """Save an image losslessly in its EXIF orientation, and return its path."""
    image = ImageOps.exif_transpose(image)
    if image.mode in ("CMYK", "YCbCr", "HSV", "LAB", "RGBX"):
        image = image.convert("RGB")
    # PNG has no 32-bit modes.
    path = stem.with_suffix(".tiff" if image.mode.startswith(("I", "F")) else ".png")
    image.save(path, compress_level=1)
    return str(path)


def _is_image(inputs: Any) -> bool:
    return isinstance(inputs, Image.Image) or getattr(inputs, "ndim", 0) == 3


def _to_image(inputs: Any) -> Image.Image:
    if isinstance(inputs, Image.Image):
        return inputs
    pixels = _to_array(inputs)
    pixels = np.moveaxis(pixels, 0, 2) if len(pixels) <= 4 else pixels
    require(pixels.shape[2] <= 4, f"Expected 1 to 4 image channels, got shape {pixels.shape}.")
    white_level = 1 if pixels.dtype.kind in "bf" else 255
    if not 0 <= pixels.min() <= pixels.max() <= white_level:
        cause = f"Expected pixels in [0, {white_level}], got [{pixels.min()}, {pixels.max()}]."
        raise FeedlightError(f"{cause} Pass bytes or floats in [0, 1], without `Normalize`.")
    pixels = (pixels * (255 / white_level)).round().astype(np.uint8)
    if pixels.shape[2] == 2:
        pixels = np.pad(pixels, [(0, 0), (0, 0), (0, 1)])
    return Image.fromarray(pixels.squeeze(2) if pixels.shape[2] == 1 else pixels)
