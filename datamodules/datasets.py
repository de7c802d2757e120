"""The data module for any torch `Dataset` or Hugging Face `datasets.Dataset`."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import Subset
from torchvision.transforms.functional import to_tensor

from feedlight.data import Split
from feedlight.data.samples import fetch_samples
from feedlight.data.split import ValueNames
from feedlight.datamodules.base import EnvironmentDataModule
from feedlight.errors import FeedlightError, require
from feedlight.networks.calling import find_label_key
from feedlight.readers.splits import HOLDOUT_FRACTIONS
from feedlight.samplers import create_holdout_mask
from feedlight.seeding import generator
from feedlight.storage.instantiation import instantiate_from_config
from feedlight.utilities.precision import scale_pixels

Key = str | int


class Datasets(EnvironmentDataModule):
    """Map-style datasets whose samples are `(input, label, ...)` tuples or dicts.

    The inputs of a dict are its numeric arrays and images, other than the label and the attribute.
    Several inputs are passed to the network as keyword arguments.

    Args:
        train: The training set. In a config, a `class_path` may name a class or a function.
        val: The validation set. Defaults to 15 % of `train`, stratified by class.
        test: The test set. Defaults to 20 % of `train`.
        label: The key or the index of the class in a sample. Defaults to the first of `labels`,
            `label`, `targets`, `target` and `y` in a dict, and to 1 in a tuple.
        attribute: The key or the index of the true shortcut value, which only defines the groups
            in the results.
        inputs: The keys of a dict's inputs.
        collate_fn: Maps a list of inputs to a batch. By default, they are stacked, and sequences
            of different lengths are padded with zeros.
        batch_size: Maximum number of samples per training step, summed over all devices.
        **kwargs: Arguments of `EnvironmentDataModule`.
    """

    def __init__(
        self,
        train: Any,
        val: Any = None,
        test: Any = None,
        label: Key | None = None,
        attribute: Key | None = None,
        inputs: Sequence[str] | None = None,
        collate_fn: Callable[[list[Any]], Any] | None = None,
        batch_size: int = 64,
        **kwargs: Any,
    ) -> None:
        super().__init__(batch_size=batch_size, **kwargs)
        self.max_reference_batch_size = batch_size
        given = {"train": train, "val": val, "test": test}
        self.datasets = {k: instantiate_from_config(v) for k, v in given.items() if v is not None}
        for name, dataset in self.datasets.items():
            require(
                hasattr(dataset, "__len__") and not isinstance(dataset, str | Mapping),
                f"Expected `{name}` to be a map-style dataset, got {type(dataset).__name__}.",
            )
            require(len(dataset), f"Expected samples in `{name}`, got an empty dataset.")
        sample = self.datasets["train"][0]
        self.label = _find_label_key(sample) if label is None else label
        self.attribute = attribute
        self.input_keys = _find_input_keys(sample, inputs, (self.label, attribute))
        self.collate_fn = collate_fn or collate_inputs

    @cached_property
    def _training_columns(self) -> tuple[Tensor, Tensor | None]:
        return self._read_columns("train")

    def _read_columns(self, name: str) -> tuple[Tensor, Tensor | None]:
        """Return the labels and the attributes of a given dataset."""
        dataset, keys = self.datasets[name], [self.label]
        keys += [] if self.attribute is None else [self.attribute]
        try:
            if set(keys) <= set(getattr(dataset, "column_names", ())):
                dataset = dataset.with_format(None).select_columns(keys)  # Decodes no image.
            samples = (dataset[index] for index in range(len(dataset)))
            rows = torch.tensor([[float(sample[key]) for key in keys] for sample in samples])
        except (LookupError, TypeError, ValueError) as error:
            message = f"Expected a class index at {keys} in every sample of `{name}`: {error!r}."
            raise FeedlightError(message) from error
        return rows[:, 0], None if self.attribute is None else rows[:, 1]

    def _select_training_rows(self, split: str) -> Tensor:
        """Return the rows of `train` in a split, after the missing splits are held out."""
        labels, _ = self._training_columns
        rows = torch.arange(len(labels))
        for name in (name for name in HOLDOUT_FRACTIONS if name not in self.datasets):
            rng = generator(self.seed, name)
            is_held_out = create_holdout_mask(labels[rows], HOLDOUT_FRACTIONS[name], rng)
            if name == split:
                return rows[is_held_out]
            rows = rows[~is_held_out]
        return rows

    def build(self, split: str) -> Split:
        if split != "train" and split in self.datasets:
            dataset, columns, ids = self.datasets[split], self._read_columns(split), None
        else:
            ids = self._select_training_rows(split).tolist()
            dataset = Subset(self.datasets["train"], ids)
            labels, attributes = self._training_columns
            columns = labels[ids], None if attributes is None else attributes[ids]
        return _DatasetSplit(dataset, *columns, ids, self.input_keys, self.collate_fn)

    @property
    def value_names(self) -> ValueNames:
        train = self.datasets["train"]
        features = getattr(train, "features", None)  # Hugging Face's schema
        if isinstance(features, Mapping):
            keys = self.label, self.attribute
            return ValueNames(*(getattr(features.get(key), "names", ()) for key in keys))
        return ValueNames(list(map(str, getattr(train, "classes", ()))))


class _DatasetSplit(Split):
    def __init__(
        self,
        dataset: Any,
        labels: Tensor,
        attributes: Tensor | None,
        ids: list[int] | None,
        input_keys: Sequence[Key],
        collate_fn: Callable[[list[Any]], Any],
    ) -> None:
        super().__init__(dataset, labels, attributes, ids=ids)
        self.input_keys = input_keys
        self.collate_fn = collate_fn

    def get_inputs(self, indices: Tensor) -> Any:
        samples, keys = fetch_samples(self.inputs, indices.tolist()), self.input_keys
        if len(keys) == 1:
            return self.collate_fn([sample[keys[0]] for sample in samples])
        return self.collate_fn([{key: sample[key] for key in keys} for sample in samples])

    def get_preview_images(self, indices: Tensor) -> Tensor:
        inputs = self.get_inputs(indices)
        return inputs if isinstance(inputs, Tensor) else torch.empty(0)


def collate_inputs(values: list[Any]) -> Any:
    """Return a batch. Sequences are padded with zeros, and pixels are scaled to [0, 1].

    Args:
        values: Tensors, arrays, lists of numbers or PIL images, or dicts of those.
    """
    if isinstance(values[0], Mapping):
        return {key: collate_inputs([value[key] for value in values]) for key in values[0]}
    tensors = [to_tensor(v) if isinstance(v, Image.Image) else torch.as_tensor(v) for v in values]
    shapes = {tuple(tensor.shape) for tensor in tensors}
    require(
        len(shapes) == 1 or all(len(shape) == 1 for shape in shapes),
        f"Expected inputs of one shape, got {sorted(shapes)[:3]}. Resize, or set `collate_fn`.",
    )
    batch = torch.stack(tensors) if len(shapes) == 1 else pad_sequence(tensors, batch_first=True)
    if batch.dtype == torch.uint8:
        return scale_pixels(batch)
    return batch.float() if batch.dtype == torch.float64 else batch


def _find_label_key(sample: Any) -> Key:
    if not isinstance(sample, Mapping):
        return 1
    if (key := find_label_key(sample)) is None:
        raise FeedlightError(f"Set `label` to one of the samples' keys {list(sample)}.")
    return key


def _find_input_keys(sample: Any, keys: Sequence[str] | None, excluded: Sequence[Any]) -> list[Key]:
    if not isinstance(sample, Mapping):
        return [0]
    if keys is not None:
        require(set(keys) <= set(sample), f"Expected `inputs` among {list(sample)}, got {keys}.")
        return list(keys)
    # A scalar is metadata, such as a row index, more often than an input.
    array_keys = [key for key, value in sample.items() if key not in excluded and _is_array(value)]
    require(
        array_keys, f"Found no array or image among {list(sample)}. Tokenize text, or set `inputs`."
    )
    return array_keys


def _is_array(value: Any) -> bool:
    if isinstance(value, Tensor):
        return value.ndim > 0
    if isinstance(value, list | np.ndarray):
        return np.ndim(value) > 0 and np.asarray(value).dtype.kind in "biuf"
    return isinstance(value, Image.Image)
