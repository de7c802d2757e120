from unittest import mock

import pytest
import torch

from feedlight.backbones.text import TextBackbone
from feedlight.datamodules import TextEmbeddings
from feedlight.errors import FeedlightError
from feedlight.preprocessing.standalone.columns import Column
from tests.support.text_data import create_text_table, write_text_backbone


def create_data_module(table, backbone, **options):
    table.to_csv("table.csv", index=False)
    data = TextEmbeddings("table.csv", backbone, seed=0, **options)
    data.setup()
    return data


@pytest.mark.slow
def test_features_are_the_standardized_embeddings_of_all_columns(text_backbone):
    table = create_text_table(100)
    data, backbone = create_data_module(table, text_backbone), TextBackbone(text_backbone)
    blocks = [backbone.embed_column(Column(table[name])) for name in ("context", "review")]
    embeddings = torch.cat(blocks, 1)
    train, val = (embeddings[data.samples.split_indices[name]] for name in ("train", "val"))
    expected = (val - train.mean(0)) / train.var(0, correction=0).mean().sqrt()
    features = data.splits["val"].get_inputs(torch.arange(len(val)))
    torch.testing.assert_close(features, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.slow
def test_cache_is_specific_to_the_column_and_the_weights(text_backbone, tmp_path):
    def count_embedded_columns(table, backbone):
        original = TextBackbone.embed_column
        with mock.patch.object(
            TextBackbone, "embed_column", autospec=True, side_effect=original
        ) as spy:
            create_data_module(table, backbone)
        return spy.call_count

    table = create_text_table(100)
    assert count_embedded_columns(table, text_backbone) == 2
    assert count_embedded_columns(table, text_backbone) == 0
    table.loc[0, "review"] = "good"
    assert count_embedded_columns(table, text_backbone) == 1
    assert count_embedded_columns(table, write_text_backbone(tmp_path / "other", seed=1)) == 2


@pytest.mark.slow
def test_load_state_dict_rejects_other_weights(text_backbone, tmp_path):
    table = create_text_table(100)
    state = create_data_module(table, text_backbone).state_dict()
    create_data_module(table, text_backbone).load_state_dict(state)
    data = create_data_module(table, write_text_backbone(tmp_path / "other", seed=1))
    with pytest.raises(FeedlightError, match="had in training"):
        data.load_state_dict(state)


def test_other_input_columns_are_rejected_before_the_backbone_loads(tmp_path):
    table = create_text_table(100).assign(stars=[1.5, 2.5, 3.5, 4.5] * 25)
    with pytest.raises(FeedlightError, match=r"got 'stars' \(number\).*--drop"):
        create_data_module(table, str(tmp_path))
