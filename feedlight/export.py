"""Export a trained model, so that it runs without feedlight."""

import copy
import io
import json
from pathlib import Path

import torch
from torch import Tensor

from feedlight import __version__
from feedlight.errors import require
from feedlight.preprocessing.bundling import bundle_source, hash_schema
from feedlight.preprocessing.encoders import TableEncoder
from feedlight.preprocessing.standalone import embeddings, images, tabular
from feedlight.storage.outputs import create_output_directory
from feedlight.trained import TrainedModel

FORMAT_VERSION = 2
OUTPUT_FILES = ("model.pt2", "model.json", "preprocess.py", "README.md")
PREPROCESSING_MODULES = {"table": tabular, "images": images, "embeddings": embeddings}
README_TEMPLATE = """# Exported classifier

Requires {requirements}. Run this code in this directory:

```python
import json, torch, {imports}

metadata = json.load(open("model.json", encoding="utf-8"))
model = torch.export.load("model.pt2").module()
probabilities = model({inputs})
print([metadata["classes"][index] for index in probabilities.argmax(1)])
```
{remarks}
These files contain executable code. Load them only if you trust their source.
"""
CHECK_REMARK = """
`prepare` raises `ValueError` if the input differs from the training data in its values or its
scale. Pass `check_inputs=False` to predict anyway.
"""
README_FIELDS = {
    "table": {
        "requirements": "torch, pandas and pyarrow",
        "imports": "pandas, preprocess",
        "inputs": 'preprocess.prepare(pandas.read_csv("new.csv", dtype=str, na_filter=False), '
        'metadata["inputs"])',
        "remarks": f"{CHECK_REMARK}\nCategories and words are stored as salted hashes. A hash does "
        "not hide a guessable value.\n",
    },
    "images": {
        "requirements": "torch, NumPy and Pillow",
        "imports": "preprocess",
        "inputs": 'preprocess.prepare(["new.png"], metadata["inputs"])',
        "remarks": "",
    },
    "embeddings": {
        "requirements": "torch and NumPy",
        "imports": "numpy, preprocess",
        "inputs": 'preprocess.prepare(numpy.load("new.npy"), metadata["inputs"])',
        "remarks": CHECK_REMARK,
    },
}


def export(model: TrainedModel, out: str | Path) -> None:
    """Write a `torch.export` program, its metadata and preprocessing code, and a usage example.

    Args:
        model: The model to export.
        out: The output directory. It must be empty or not exist.

    Raises:
        FeedlightError: If `model` has a text backbone.
    """
    require(
        model.text_backbone is None,
        f"Cannot export a model with a text backbone ({model.input_schema.get('backbone')}). "
        "Use `predict` or `TrainedModel`, or train without `backbone`.",
    )
    out, kind = Path(out).expanduser(), model.input_schema["kind"]
    with create_output_directory(out, OUTPUT_FILES):
        # `torch.export.save` warns about weights in channels-last memory format.
        network = copy.deepcopy(model.network).to(memory_format=torch.contiguous_format)
        shapes = ({0: torch.export.Dim.DYNAMIC},)
        program = torch.export.export(network, (_create_example(model),), dynamic_shapes=shapes)
        for node in program.graph.nodes:
            node.meta.pop("stack_trace", None)  # It contains local file paths.
        program.example_inputs = None
        # Serialize to memory first: torch does not report a failed write as OSError.
        torch.export.save(program, buffer := io.BytesIO())
        (out / "model.pt2").write_bytes(buffer.getbuffer())
        metadata = {
            "format_version": FORMAT_VERSION,
            "feedlight_version": __version__,
            "classes": model.classes,
            "inputs": hash_schema(model.input_schema),
        }
        (out / "model.json").write_text(json.dumps(metadata), encoding="utf-8")
        (out / "preprocess.py").write_text(bundle_source(PREPROCESSING_MODULES[kind]), "utf-8")
        (out / "README.md").write_text(README_TEMPLATE.format(**README_FIELDS[kind]), "utf-8")


def _create_example(model: TrainedModel) -> Tensor:
    """Return an input batch for tracing."""
    if model.input_schema["kind"] == "images":
        size = model.input_schema["preprocessing"]["size"]
        return torch.zeros(2, size, size, 3, dtype=torch.uint8).permute(0, 3, 1, 2)
    if isinstance(encoder := model.network[0], TableEncoder):
        return torch.zeros(2, encoder.column_offsets[-1])
    return torch.zeros(2, len(model.input_schema["centre"]))
