"""The audit's choice of data module."""

from pathlib import Path

import pytest

from feedlight.datamodules import ImageFiles, Table
from tests.support.custom_data import load_modality, make_patient_table, write_images


@pytest.mark.parametrize(("drop", "expected"), [(None, ImageFiles), ("file_name", Table)])
def test_create_modality_finds_image_column(drop, expected):
    table = write_images(Path("images"), 40).rename(columns={"path": "file_name"})
    table.to_csv("images/metadata.csv", index=False)
    assert type(load_modality("images/metadata.csv", drop=drop).data) is expected


def test_create_modality_keeps_reader_notes():
    table = make_patient_table(60).rename(columns={"test 1": "test 2"})
    table.to_csv("data.csv.gz", index=False)
    data = load_modality("data.csv.gz").data
    assert sum("test 2.1" in note for note in data.notes) == 1
