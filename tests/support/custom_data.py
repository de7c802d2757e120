"""Small tables, texts, embeddings and images with a planted shortcut."""

from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from feedlight.audit import audit
from feedlight.audit.data_loading import create_modality

CLASSES = np.array(["benign", "bösartig"])


def generate_labels(size, strength, seed):
    """Return a generator, labels, attributes and splits. Test attributes are uninformative."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(2, size=size)
    splits = np.where(np.arange(size) % 4 == 0, "test", "train")
    attributes = labels ^ (rng.random(size) > np.where(splits == "test", 0.5, strength))
    return rng, labels, attributes, splits


def make_patient_table(size=1200, strength=0.92, seed=0):
    rng, labels, attributes, splits = generate_labels(size, strength, seed)
    tests = {f"test {n}": (0.9 * labels + rng.normal(size=size)).round(2) for n in range(6)}
    table = pd.DataFrame({"patient_id": np.arange(size) + 1000, **tests, "country": "NO"})
    table.loc[::17, "test 0"] = np.nan
    return table.assign(
        site=np.array(["Ålesund", "Oslo"])[attributes], label=CLASSES[labels], split=splits
    )


def make_review_table(size=1200, strength=0.9):
    rng, labels, attributes, splits = generate_labels(size, strength, 0)
    sentiments = labels[:, None] ^ (rng.random((size, 4)) < 0.15)
    words = np.char.add(
        np.array(["dull", "fine"])[sentiments], rng.integers(20, size=(size, 4)).astype(str)
    )
    texts = [
        f"a {' '.join(row)} film{' #ad' if has_tag else ''}"
        for row, has_tag in zip(words, attributes, strict=True)
    ]
    return pd.DataFrame({"text": texts, "label": labels, "split": splits})


def make_embedding_arrays(size=1200, strength=0.92):
    rng, labels, attributes, splits = generate_labels(size, strength, 0)
    causal_direction, shortcut_direction = np.linalg.qr(rng.normal(size=(20, 2)))[0].T
    inputs = (
        rng.normal(size=(size, 20))
        + np.outer(3 * labels, causal_direction)
        + np.outer(8 * attributes, shortcut_direction)
    )
    return {"x": inputs, "label": labels, "place": attributes, "split": splits}


def write_images(directory, size=400, strength=0.88):
    """Encode the class in a patch's brightness, and the attribute in the background color."""
    rng, labels, attributes, splits = generate_labels(size, strength, 0)
    table = pd.DataFrame({"label": CLASSES[labels], "split": splits, "color": attributes})
    table["path"] = table.split + "/" + table.label + "/" + table.index.astype(str) + ".png"
    for path, label, attribute in zip(table.path, labels, attributes, strict=True):
        pixels = rng.integers(0, 30, (32, 32, 3), np.uint8)
        pixels[:, :, 2 * attribute] += 220
        top, left = rng.integers(20, size=2)
        pixels[top : top + 12, left : left + 12] = np.clip(
            60 + 130 * label + rng.normal(0, 40), 0, 255
        )
        (directory / path).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(directory / path)
    return table


def load_modality(source, prediction_columns=(), **options):
    naming = {"concept_model": None, "concepts": []}
    return create_modality(source, Path("data"), options, prediction_columns, naming)[0]


def run_audit(data, out="out", **options):
    return audit(data, out, progress=False, **{"concept_model": None} | options)
