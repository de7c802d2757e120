"""Load a trained model with its preprocessing and class names, and predict on raw data."""

import os
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import Tensor, nn

from feedlight.backbones.embedder import freeze_backbone, get_cpu_batch_size
from feedlight.backbones.loading import load_backbone
from feedlight.backbones.text import TextBackbone
from feedlight.data.images import LazyImages
from feedlight.data.split import get_inference_batch_size
from feedlight.errors import FeedlightError, convert_value_errors, require
from feedlight.preprocessing.encoders import PixelScaler, Standardize, TableEncoder
from feedlight.preprocessing.standalone import tabular
from feedlight.preprocessing.standalone.embeddings import check_embeddings
from feedlight.preprocessing.standalone.images import Preprocessing
from feedlight.readers import arrays, in_memory
from feedlight.readers.image_directories import list_images
from feedlight.readers.image_tables import locate_images, read_image_table
from feedlight.readers.tables import SUFFIXES, clean_table, read_table
from feedlight.storage.checkpoints import load_checkpoint
from feedlight.storage.class_allowlist import validate_class_paths
from feedlight.storage.instantiation import instantiate_from_config
from feedlight.storage.migrations import find_data_state
from feedlight.utilities.precision import select_device


class TrainedModel:
    """A trained classifier, with the preprocessing that was fitted on its training data.

    Args:
        path: An audit's output directory, or a checkpoint from `fit` on `Table`,
            `TextEmbeddings`, `Embeddings` or `ImageFiles`.

    Attributes:
        classes: The `C` class names.
        input_schema: The input kind and the preprocessing parameters.
        network: Maps embeddings, or the output of a `prepare` function in
            `feedlight.preprocessing.standalone`, to probabilities of shape `(N, C)`.
        text_backbone: The encoder whose embeddings `network` takes, or `None`.
        notes: A sentence for everything that the last `predict` dropped, assumed or warned about.
    """

    def __init__(self, path: str | Path) -> None:
        path = Path(path).expanduser()
        path = path / "model.ckpt" if path.is_dir() else path
        checkpoint = load_checkpoint(path)
        metadata = checkpoint["feedlight"]
        data_state = find_data_state(checkpoint)
        if data_state is None or "config" not in metadata:
            cause = f"{path} was not trained on `Table`, `Embeddings` or `ImageFiles`."
            raise FeedlightError(f"{cause} Use `predict --ckpt_path` for its test split.")
        if metadata["stage"] == "discovery":
            raise FeedlightError(f"{path} contains the biased reference model. Use best.ckpt.")
        validate_class_paths(metadata["config"]["model"], path)
        model = instantiate_from_config(metadata["config"]["model"])
        model.on_load_checkpoint(checkpoint)
        model.load_state_dict(checkpoint["state_dict"])
        self.classes: list[str] = data_state["classes"]
        self.input_schema: dict[str, Any] = data_state["inputs"]
        self.notes: list[str] = []
        self.text_backbone = _load_text_backbone(self.input_schema)
        self.network = nn.Sequential(*_create_encoders(self.input_schema), model, nn.Softmax(1))
        self.network.float().eval().requires_grad_(False)
        if isinstance(encoder := self.network[0], TableEncoder):
            # A removed column, such as a leak, need not exist at prediction time.
            masked = set(model.get_masked_features())
            columns = zip(self.input_schema["columns"], encoder.feature_indices, strict=True)
            for column, features in columns:
                if masked and masked.issuperset(features):
                    column["unused"] = True

    def _get_column_names(self) -> list[str]:
        columns = self.input_schema["columns"]
        return list(dict.fromkeys(column["name"] for column in columns if "unused" not in column))

    def predict(self, data: Any, check_inputs: bool = True) -> pd.DataFrame:
        """Predict the class of every sample.

        Args:
            data: The path of a table, a NumPy file, an image or a directory of images; a list of
                image paths; or in-memory data in any form that `audit` accepts.
            check_inputs: Whether to reject input that is mostly unseen, unparsable or missing, or
                is off by orders of magnitude, unlike the training data.

        Returns:
            One row per sample, in order, with the columns `prediction` and `probability_CLASS`.
        """
        kind, self.notes = self.input_schema["kind"], []
        if kind == "table" and isinstance(data, list | pd.Series):  # One column, such as sentences.
            data = pd.DataFrame({self._get_column_names()[0]: data})
        if kind == "table" and isinstance(data, pd.DataFrame):
            table = clean_table(data, "The DataFrame", keep_empty_rows=True, notes=self.notes)
            return self._predict_table(table, "The DataFrame", check_inputs).set_axis(data.index)
        if kind == "images" and isinstance(data, list) and all(map(_is_path, data)):
            return self._predict_images(Path(), list(map(str, data)), check_inputs)
        if _is_path(data):
            return self._predict_file(Path(data).expanduser(), None, check_inputs)
        with tempfile.TemporaryDirectory() as directory:
            path = in_memory.save_to_directory(data, Path(directory))
            table = self._predict_file(path, Path(), check_inputs)
        return table if isinstance(data, pd.DataFrame) else table.reset_index(drop=True)

    def _predict_file(
        self, path: Path, image_root: Path | None, check_inputs: bool
    ) -> pd.DataFrame:
        if self.input_schema["kind"] == "table":
            names = self._get_column_names()
            headers = [names, *([name] for name in names)]
            table = read_table(path, headers, self.notes, keep_empty_rows=True)
            return self._predict_table(table, path, check_inputs)
        if self.input_schema["kind"] == "embeddings":
            return self._predict_embeddings(path, check_inputs)
        if path.is_dir():
            return self._predict_images(path, list_images(path, self.notes)[0], check_inputs)
        if path.suffix.lower() not in SUFFIXES:
            return self._predict_images(path.parent, [path.name], check_inputs)
        table = read_image_table(path, self.notes, self.input_schema.get("column"))
        with tempfile.TemporaryDirectory() as temporary:
            directory, paths = locate_images(table, image_root or path.parent, Path(temporary))
            return self._predict_images(directory, paths, check_inputs)

    def _predict_table(
        self, table: pd.DataFrame, source: object, check_inputs: bool
    ) -> pd.DataFrame:
        with convert_value_errors(source):
            rows = tabular.prepare(table, self.input_schema, check_inputs, self.notes)
        if self.text_backbone:
            columns = tabular.select_columns(table, self.input_schema["columns"])
            rows = torch.cat([*map(self.text_backbone.embed_column, columns)], 1)
        feature_count = getattr(self.network[0], "feature_count", rows.shape[1])
        batch_size = get_inference_batch_size(feature_count)
        return self._predict_batches(rows.split(batch_size), table.index.rename("row"))

    def _predict_embeddings(self, path: Path, check_inputs: bool) -> pd.DataFrame:
        array, _ = arrays.read_arrays(path)
        if array.feature_count != (expected := len(self.input_schema["centre"])):
            raise FeedlightError(f"Expected {expected} features, got {array.feature_count}.")
        rows = torch.arange(len(array))
        if check_inputs:
            with convert_value_errors("Embeddings"):
                check_embeddings(array.iterate_chunks(rows), self.input_schema).finish(self.notes)
        index = pd.RangeIndex(len(array), name="row")
        return self._predict_batches(array.iterate_chunks(rows), index)

    def _predict_images(
        self, directory: Path, paths: Sequence[str], check_inputs: bool
    ) -> pd.DataFrame:
        require(paths, "Expected at least one image in `data`, got none.")
        options = self.input_schema["preprocessing"]
        images = LazyImages(directory, paths, Preprocessing(**options))
        # Report all invalid files before the slow forward passes. Version 1 has no value range.
        images.validate_files(check_inputs and "value_range" in options)
        device = select_device().type
        batch_size = 128 if device == "cuda" else get_cpu_batch_size(images.preprocessing.size)
        batches = (images[indices] for indices in torch.arange(len(paths)).split(batch_size))
        return self._predict_batches(batches, pd.Index(paths, name="path"), device)

    def _predict_batches(
        self, batches: Iterable[Tensor], index: pd.Index, device: str = "cpu"
    ) -> pd.DataFrame:
        self.network.to(device)
        probabilities = torch.cat([self.network(batch.to(device)).cpu() for batch in batches])
        self.network.cpu()
        columns = [f"probability_{name}" for name in self.classes]
        table = pd.DataFrame(probabilities.numpy(), index, columns)
        table.insert(0, "prediction", pd.Index(self.classes)[probabilities.argmax(1).numpy()])
        return table


def _create_encoders(schema: dict[str, Any]) -> list[nn.Module]:
    if "centre" in schema:  # Embeddings from an array or from a text backbone.
        return [Standardize(torch.tensor(schema["centre"]), torch.tensor(schema["factor"]))]
    if schema["kind"] == "table":
        return [TableEncoder(schema["columns"])]
    if not schema["backbone"]:
        return [PixelScaler()]
    backbone = load_backbone(schema["backbone"], schema["image_size"])
    _validate_backbone_checksum(backbone.checksum, schema)
    return [PixelScaler(), freeze_backbone(backbone)]


def _load_text_backbone(schema: dict[str, Any]) -> TextBackbone | None:
    if schema["kind"] != "table" or "backbone" not in schema:
        return None
    backbone = TextBackbone(schema["backbone"])
    _validate_backbone_checksum(backbone.checksum, schema)
    return backbone


def _validate_backbone_checksum(checksum: int, schema: dict[str, Any]) -> None:
    if checksum != schema["backbone_checksum"]:
        raise FeedlightError(f"The weights of {schema['backbone']} have changed since training.")


def _is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)
