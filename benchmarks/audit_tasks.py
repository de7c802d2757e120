"""The tasks of audit_suite.py: real and generated datasets, with and without a planted shortcut.

A planted attribute is correlated with the label in the training split, and independent of it in
the test split.
"""

import colorsys
import csv
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from PIL import Image, ImageDraw
from sklearn import datasets
from sklearn.decomposition import PCA

from feedlight.datamodules.sources.directories import get_data_directory
from feedlight.datamodules.sources.mnist import MNISTFiles

# Returns a table with a `label` column.
Loader = Callable[[Generator], pd.DataFrame]
# Encodes the `attribute` column in the inputs, in place.
Transform = Callable[[pd.DataFrame, Generator], None]

ADULT_COLUMNS = [
    *("age", "work", "weight", "school", "years", "married", "job", "family", "race", "sex"),
    *("gain", "loss", "hours", "country", "income"),
]
COLORS = [(255, 0, 0), (0, 255, 0), (0, 80, 255), (255, 255, 0), (255, 0, 255), (0, 255, 255)]
COLORS += [(255, 140, 0), (150, 80, 255), (255, 255, 255), (0, 140, 90)]
EMBEDDING_SIZE = 96


def load_adult(rng: Generator) -> pd.DataFrame:
    options = {"names": ADULT_COLUMNS, "skipinitialspace": True, "comment": "|"}
    paths = [get_data_directory(None) / f"adult/adult.{suffix}" for suffix in ("data", "test")]
    table = pd.concat([pd.read_csv(path, **options) for path in paths])
    return table.assign(label=table.pop("income").str.startswith(">").astype(int))


def load_adult_hours(rng: Generator) -> pd.DataFrame:
    """Load Adult, labeled by whether a person works more than 40 hours per week."""
    table = load_adult(rng).rename(columns={"label": "rich"})
    return table.assign(label=(table.pop("hours") > 40).astype(int))


def load_breast_cancer(rng: Generator) -> pd.DataFrame:
    return datasets.load_breast_cancer(as_frame=True).frame.rename(columns={"target": "label"})


def load_digit_table(rng: Generator) -> pd.DataFrame:
    return datasets.load_digits(as_frame=True).frame.rename(columns={"target": "label"})


def load_sst2(rng: Generator) -> pd.DataFrame:
    path = get_data_directory(None) / "SST-2/train.tsv"
    return pd.read_csv(path, sep="\t", quoting=csv.QUOTE_NONE)


def load_waterbirds(rng: Generator) -> pd.DataFrame:
    directory = get_data_directory(None).resolve() / "waterbird_complete95_forest2water2"
    table = pd.read_csv(directory / "metadata.csv")
    columns = {"label": table.y, "split": table.split, "attribute": table.place}
    return pd.DataFrame({"path": f"{directory}/" + table.img_filename, **columns})


def load_unbiased_waterbirds(rng: Generator) -> pd.DataFrame:
    """Load the validation and test images, whose backgrounds are independent of the label."""
    return load_waterbirds(rng).query("split > 0")[["path", "label"]]


def create_cluster_loader(class_count: int, class_weights: list[float] | None = None) -> Loader:
    def generate_clusters(rng: Generator) -> pd.DataFrame:
        inputs, labels = datasets.make_classification(
            100_000,
            24,
            n_informative=10,
            n_classes=class_count,
            weights=class_weights,
            class_sep=1.3,
            random_state=rng.integers(2**31),
        )
        return pd.DataFrame(inputs.round(4)).add_prefix("x").assign(label=labels)

    return generate_clusters


def create_mnist_loader(*classes: str) -> Loader:
    """Create a loader of MNIST images. Each string in `classes` lists the digits of one class."""

    def load_images(rng: Generator) -> pd.DataFrame:
        images, digits = MNISTFiles().read_arrays("train")
        labels = {int(digit): label for label, members in enumerate(classes) for digit in members}
        table = pd.DataFrame({"image": list(images), "label": pd.Series(digits).map(labels)})
        return table.dropna().astype({"label": int})

    return load_images


def create_embedding_loader(*classes: str) -> Loader:
    """Create a loader of MNIST's principal components, rotated so that no feature dominates."""

    def load_embeddings(rng: Generator) -> pd.DataFrame:
        table = create_mnist_loader(*classes)(rng)
        pixels = np.stack(table.pop("image")).reshape(len(table), -1) / np.float32(255)
        rotation = np.linalg.qr(rng.normal(size=(EMBEDDING_SIZE, EMBEDDING_SIZE)))[0]
        components = PCA(EMBEDDING_SIZE, random_state=0).fit_transform(pixels)
        return table.assign(vector=list(components @ rotation))

    return load_embeddings


def add_source(table: pd.DataFrame, rng: Generator) -> None:
    table["source"] = "source " + table.attribute.astype(str)


def add_sites(table: pd.DataFrame, rng: Generator) -> None:
    table["site"] = "H" + (10 * table.attribute + rng.integers(10, size=len(table))).astype(str)


def add_reading(table: pd.DataFrame, rng: Generator) -> None:
    table["reading"] = (table.attribute + rng.normal(0, 0.2, len(table))).round(3)


def add_sensors(table: pd.DataFrame, rng: Generator) -> None:
    for index in range(4):
        table[f"sensor {index}"] = (table.attribute + rng.normal(0, 0.4, len(table))).round(3)


def add_missing_values(table: pd.DataFrame, rng: Generator) -> None:
    table["lab"] = np.where(table.attribute, rng.normal(5, 1, len(table)).round(2), np.nan)


def add_dates(table: pd.DataFrame, rng: Generator) -> None:
    days = pd.to_timedelta(365 * table.attribute + rng.integers(365, size=len(table)), "D")
    table["seen"] = (pd.Timestamp("2020-01-01") + days).dt.strftime("%Y-%m-%d")


def shift_embeddings(table: pd.DataFrame, rng: Generator) -> None:
    shifts = rng.normal(0, 0.5, (table.attribute.max() + 1, EMBEDDING_SIZE))
    table["vector"] = list(np.stack(table.vector) + shifts[table.attribute])


def create_suffix_transform(*suffixes: str) -> Transform:
    """Create a transform that appends `suffixes[attribute]` to each sentence."""

    def append_suffixes(table: pd.DataFrame, rng: Generator) -> None:
        table["sentence"] += np.array(suffixes)[table.attribute]

    return append_suffixes


def create_image_transform(edit_image: Callable[[np.ndarray, int], np.ndarray]) -> Transform:
    """Create a transform that replaces each image with `edit_image(image, attribute)`."""

    def edit_images(table: pd.DataFrame, rng: Generator) -> None:
        if "path" in table:
            table["image"] = [np.asarray(Image.open(path)) for path in table.pop("path")]
        table["image"] = list(map(edit_image, table.image, table.attribute))

    return edit_images


def apply_color(pixels: np.ndarray, attribute: int) -> np.ndarray:
    return (pixels[..., None] / 255 * COLORS[attribute]).astype(np.uint8)


def apply_tint(pixels: np.ndarray, attribute: int) -> np.ndarray:
    """Apply a low-saturation color, with slight random variation of the hue between images."""
    hue = attribute / 6 + np.random.default_rng(pixels.sum()).normal(0, 0.02)
    return (pixels[..., None] * np.array(colorsys.hsv_to_rgb(hue % 1, 0.5, 1))).astype(np.uint8)


def apply_haze(pixels: np.ndarray, attribute: int) -> np.ndarray:
    return np.maximum(pixels, 70 * attribute).astype(np.uint8)


def draw_corner(pixels: np.ndarray, attribute: int) -> np.ndarray:
    pixels = pixels.copy()
    top, left = (23 * coordinate for coordinate in divmod(attribute, 2))
    pixels[top : top + 5, left : left + 5] = 255
    return pixels


def draw_watermark(pixels: np.ndarray, attribute: int) -> np.ndarray:
    image = Image.fromarray(pixels)
    if attribute:
        draw = ImageDraw.Draw(image)
        draw.rectangle((0, 200, 256, 256), "black")
        draw.text((10, 205), "STOCK PHOTO", "white", font_size=36)
    return np.asarray(image)


def draw_logo(pixels: np.ndarray, attribute: int) -> np.ndarray:
    image = Image.fromarray(pixels)
    if attribute:
        draw = ImageDraw.Draw(image, "RGBA")
        draw.rectangle((6, 6, 76, 32), (0, 0, 0, 70))
        draw.text((10, 5), "ZOO 7", (255, 255, 255, 200), font_size=22)
    return np.asarray(image)


@dataclass
class Task:
    """A dataset to audit.

    Attributes:
        load_table: Loads or generates the samples.
        sample_count: The number of samples to draw. Defaults to all.
        plant_shortcut: Encodes the attribute in the inputs.
        strength: The probability that a training sample's attribute equals its label, or 0 if
            the task has no shortcut.
    """

    load_table: Loader
    sample_count: int | None = None
    plant_shortcut: Transform | None = None
    strength: float = 0.0

    @property
    def has_shortcut(self) -> bool:
        return self.strength > 0

    def write_dataset(self, directory: Path, seed: int) -> tuple[Path, dict[str, Any]]:
        """Write the dataset to `directory`, and return its path and the options for `audit`."""
        directory.mkdir(parents=True, exist_ok=True)
        rng = np.random.default_rng(seed)
        table = self.load_table(rng)
        if "split" not in table:
            sample_count = self.sample_count or len(table)
            table = table.sample(sample_count, random_state=rng, ignore_index=True)
            table["split"] = np.where(rng.random(len(table)) < 0.3, "test", "train")
        if self.plant_shortcut:
            class_count = table.label.max() + 1
            match_probability = np.where(table.split == "test", 1 / class_count, self.strength)
            is_conflicting = rng.random(len(table)) >= match_probability
            offsets = is_conflicting * rng.integers(1, class_count, len(table))
            table["attribute"] = (table.label + offsets) % class_count
            self.plant_shortcut(table, rng)
        options = {"attribute": "attribute"} if self.has_shortcut else {}
        if "vector" in table:
            vectors = np.stack(table.pop("vector")).astype(np.float32)
            np.savez(directory / "data", x=vectors, **{name: list(table[name]) for name in table})
            return directory / "data.npz", options
        if "image" in table:
            table["path"] = [f"{row}.png" for row in table.index]
            for name, pixels in zip(table.path, table.pop("image"), strict=True):
                Image.fromarray(pixels).save(directory / name)
        elif "path" not in table and self.has_shortcut:
            options["drop"] = ["attribute"]
        table.to_csv(directory / "data.csv", index=False)
        return directory / "data.csv", options


ALL_DIGITS = tuple("0123456789")
# The audit's defaults were tuned on these tasks.
TUNING_TASKS = {
    "income": Task(load_adult),
    "tumours": Task(load_breast_cancer),
    "five clusters": Task(create_cluster_loader(5), 20_000),
    "reviews": Task(load_sst2, 8000),
    "digit images": Task(create_mnist_loader(*ALL_DIGITS), 3000),
    "birds": Task(load_unbiased_waterbirds, 1500),
    "income, a column": Task(load_adult, 10_000, add_source, 0.9),
    "tumours, a column": Task(load_breast_cancer, None, add_source, 0.9),
    "digit table, a column": Task(load_digit_table, None, add_source, 0.95),
    "three clusters, a reading": Task(create_cluster_loader(3), 100_000, add_reading, 0.95),
    "two clusters, four sensors": Task(create_cluster_loader(2), 5000, add_sensors, 0.9),
    "reviews, a word": Task(load_sst2, 10_000, create_suffix_transform(" zeta", " omega"), 0.9),
    "four embedded digits, a direction": Task(
        create_embedding_loader(*"3589"), 4000, shift_embeddings, 0.95
    ),
    "low and high digits, colour": Task(
        create_mnist_loader("01234", "56789"), 3000, create_image_transform(apply_color), 0.95
    ),
    "six digits, a tint": Task(
        create_mnist_loader(*"012589"), 2000, create_image_transform(apply_tint), 0.92
    ),
    "three digits, a corner": Task(
        create_mnist_loader("17", "35", "49"), 2000, create_image_transform(draw_corner), 0.9
    ),
    "birds, a small logo": Task(
        load_unbiased_waterbirds, 1500, create_image_transform(draw_logo), 0.92
    ),
    "Waterbirds": Task(load_waterbirds, strength=0.95),
}
REPORTED_TASKS = {
    "long hours": Task(load_adult_hours, 30_000),
    "digit table": Task(load_digit_table),
    "rare cluster": Task(create_cluster_loader(2, [0.9]), 100_000),
    "all reviews": Task(load_sst2),
    "odd and even images": Task(create_mnist_loader("02468", "13579"), 1000),
    "embedded digits": Task(create_embedding_loader(*ALL_DIGITS), 20_000),
    "income, twenty sites": Task(load_adult, None, add_sites, 0.85),
    "income, a date": Task(load_adult, 3000, add_dates, 0.95),
    "income, four sensors": Task(load_adult, 20_000, add_sensors, 0.95),
    "uneven clusters, gaps": Task(
        create_cluster_loader(2, [0.8]), 30_000, add_missing_values, 0.98
    ),
    "few clusters, a reading": Task(create_cluster_loader(2), 500, add_reading, 0.85),
    "reviews, punctuation": Task(load_sst2, 40_000, create_suffix_transform(" !", " ;"), 0.8),
    "reviews, a signature": Task(
        load_sst2, 5000, create_suffix_transform("", " sent from my phone"), 0.95
    ),
    "embedded halves, a direction": Task(
        create_embedding_loader("02468", "13579"), 50_000, shift_embeddings, 0.99
    ),
    "ten digits, colour": Task(
        create_mnist_loader(*ALL_DIGITS), 5000, create_image_transform(apply_color), 0.95
    ),
    "two digits, haze": Task(
        create_mnist_loader("4", "9"), 1500, create_image_transform(apply_haze), 0.9
    ),
    "birds, a watermark": Task(
        load_unbiased_waterbirds, 1500, create_image_transform(draw_watermark), 0.95
    ),
}
