"""In-memory data keeps its values when it is saved for a data module."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from PIL import ExifTags, Image

from feedlight.errors import FeedlightError
from feedlight.readers.arrays import read_arrays
from feedlight.readers.in_memory import save_to_directory
from feedlight.readers.tables import read_table

DIRECTORY = Path("saved")


@pytest.mark.parametrize("convert", [scipy.sparse.csr_matrix, scipy.sparse.coo_array])
def test_save_to_directory_converts_sparse_matrix(convert):
    matrix = convert(np.eye(3))
    for data in matrix, (matrix, [0, 1, 0]), {"x": matrix}:
        assert (read_arrays(save_to_directory(data, DIRECTORY))[0].array == np.eye(3)).all()
    scipy.sparse.save_npz("sparse.npz", matrix)
    assert (read_arrays(Path("sparse.npz"))[0].array == np.eye(3)).all()
    with pytest.raises(FeedlightError, match="GiB when dense"):
        save_to_directory(convert((10**5, 10**5)), DIRECTORY)


def test_save_to_directory_keeps_values_and_notes_of_dataframe():
    columns = {"a": pd.arrays.SparseArray([0, 2], fill_value=0), "b": [1, "x"]}
    table = pd.DataFrame(columns, ["p", "q"]).set_axis(["a", "a"], axis=1)
    notes = []
    result = read_table(save_to_directory((table, ["u", None]), DIRECTORY), [], notes)
    assert result.to_dict("list") == {"a": [0, 2], "a.1": ["1", "x"], "label": ["u", ""]}
    assert "unnamed index" in notes[0] and "'a.1'" in notes[1]
    assert list(table) == ["a", "a"] and not table.attrs


@pytest.mark.parametrize(
    ("dtype", "value"), [("int32", -70_000), ("float32", 1.01), ("uint16", 4200), ("uint8", 9)]
)
def test_save_to_directory_keeps_bit_depth_and_orientation(dtype, value):
    pixels = np.array([[value, 0, 1], [2, 3, 4]], dtype)
    image = Image.fromarray(pixels)
    image.getexif()[ExifTags.Base.Orientation] = 6
    table = read_table(save_to_directory(([image], [0]), DIRECTORY), [])
    with Image.open(table["path"][1]) as saved:
        assert np.array_equal(saved, np.rot90(pixels, -1))
        assert ExifTags.Base.Orientation not in saved.getexif()
