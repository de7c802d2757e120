"""Generated datasets of any size, with a high-variance shortcut that is 90 % accurate."""

from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

FEATURE_COUNT = 64
CHUNK_SIZE = 100_000


def generate_labels(
    sample_count: int, seed: int
) -> tuple[np.random.Generator, np.ndarray, np.ndarray]:
    """Return the generator, binary labels, and attributes that match 90 % of the labels."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(2, size=sample_count)
    return rng, labels, labels ^ (rng.random(sample_count) < 0.1)


def write_arrays(
    directory: Path, sample_count: int, seed: int, feature_count: int = FEATURE_COUNT
) -> Path:
    """Write embeddings through a memory-mapped file, so that they can be larger than memory."""
    rng, labels, attributes = generate_labels(sample_count, seed)
    temporary_path = directory / "inputs.tmp"
    inputs = np.memmap(temporary_path, np.float32, "w+", shape=(sample_count, feature_count))
    for start in range(0, sample_count, CHUNK_SIZE):
        rows = slice(start, start + CHUNK_SIZE)
        inputs[rows] = rng.standard_normal(inputs[rows].shape, np.float32)
        inputs[rows, :8] += 4 * attributes[rows, None]
        inputs[rows, 8:24] += 0.5 * labels[rows, None]
    np.savez(directory / "arrays.npz", inputs=inputs, label=labels, attribute=attributes)
    temporary_path.unlink()
    return directory / "arrays.npz"


def write_table(directory: Path, sample_count: int, seed: int) -> Path:
    """Write a table whose `site` column is the shortcut."""
    rng, labels, attributes = generate_labels(sample_count, seed)
    features = rng.normal(0.4 * labels[:, None], size=(sample_count, 20))
    table = pd.DataFrame(features).add_prefix("test ").round(3)
    table.assign(
        day=np.datetime64("2020-01-01") + rng.integers(1000, size=sample_count),
        region=np.char.add("region ", rng.integers(30, size=sample_count).astype(str)),
        site=np.array(["north", "south"])[attributes],
        label=np.array(["well", "ill"])[labels],
    ).to_csv(directory / "table.csv", index=False)
    return directory / "table.csv"


def write_text(directory: Path, sample_count: int, seed: int) -> Path:
    """Write texts in which the suffix "#ad" is the shortcut."""
    rng, labels, attributes = generate_labels(sample_count, seed)
    sentiments = labels[:, None] ^ (rng.random((sample_count, 12)) < 0.3)
    stems = np.array(["dull", "fine"])[sentiments]
    words = np.char.add(stems, rng.zipf(1.3, sentiments.shape).astype(str))
    texts = [
        " ".join(row) + (" #ad" if attribute else "")
        for row, attribute in zip(words, attributes, strict=True)
    ]
    pd.DataFrame({"text": texts, "label": labels}).to_csv(directory / "text.csv", index=False)
    return directory / "text.csv"


def write_images(directory: Path, sample_count: int, seed: int) -> Path:
    """Write images of a horizontal or vertical bar, whose background color is the shortcut."""
    rng, labels, attributes = generate_labels(sample_count, seed)
    for index, (label, attribute) in enumerate(zip(labels, attributes, strict=True)):
        pixels = rng.integers(60, size=(64, 64, 3), dtype=np.uint8)
        pixels[:, :, 2 * attribute] += 150
        top, left = rng.integers(8, 40, size=2)
        pixels[top : top + 4 + 12 * label, left : left + 16 - 12 * label] = 255
        path = directory / f"images/{label}/{index}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(path)
    return directory / "images"


def write_photographs(directory: Path, sample_count: int, seed: int) -> None:
    """Write one set of JPEG files, 256 pixels wide, with the tables of Waterbirds and CelebA."""
    rng, labels, attributes = generate_labels(sample_count, seed)
    table = pd.DataFrame({"img_id": np.arange(sample_count) + 1, "y": labels, "place": attributes})
    table["split"] = table["partition"] = rng.choice(3, sample_count, p=[0.8, 0.1, 0.1])
    table["img_filename"] = table["image_id"] = table.img_id.map("{:06}.jpg".format)
    images = directory / "celeba/img_align_celeba"
    images.mkdir(parents=True)
    # Only the attribute is visible, so that discovery finds it with any backbone.
    for name, attribute in zip(table.image_id, attributes, strict=True):
        # Smooth noise compresses and decodes about like a photograph.
        pixels = rng.integers(100, size=(64, 64, 3), dtype=np.uint8)
        pixels[:, :, 2 * attribute] += 150
        Image.fromarray(pixels).resize((256, 256)).save(images / name, quality=90)
    table.assign(Blond_Hair=labels, Male=attributes).to_csv(images.parent / "list_attr_celeba.csv")
    table[["image_id", "partition"]].to_csv(images.parent / "list_eval_partition.csv", index=False)
    table.to_csv(images / "metadata.csv", index=False)
    (directory / "waterbirds_v1.0").symlink_to(images)


def write_backbone(directory: Path, architecture: str = "resnet50") -> str:
    """Save a backbone with random weights, which needs no download, and return its name."""
    import timm

    model = timm.create_model(architecture)
    timm.models._hub.save_for_hf(model, directory, safe_serialization=True)
    return f"local-dir:{directory}"
