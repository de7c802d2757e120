import sys
from pathlib import Path

import pandas as pd
import pytest
import torch

from feedlight.backbones import text
from feedlight.backbones.text import TextBackbone, resolve_text_backbone
from feedlight.errors import FeedlightError
from feedlight.preprocessing.standalone.columns import Column
from tests.support.text_data import POSITION_COUNT, write_text_backbone

pytestmark = pytest.mark.slow  # Importing transformers takes seconds.


def test_embed_column_equals_the_mean_of_unpadded_hidden_states(text_backbone, monkeypatch):
    from transformers import AutoModel, AutoTokenizer

    monkeypatch.setattr(text, "TOKENIZER_CHUNK_SIZE", 4)
    monkeypatch.setitem(text.BATCH_TOKEN_COUNTS, "cpu", 32)
    texts = ["good", "never bad word1", "good", "word2 " * 99, "fine dull", None, "N/A", "unknown"]
    embeddings = TextBackbone(text_backbone).embed_column(Column(pd.Series(texts)))
    model = AutoModel.from_pretrained(text_backbone)
    tokenizer = AutoTokenizer.from_pretrained(text_backbone)
    for value, embedding in zip(texts, embeddings, strict=True):
        value = "" if value in (None, "N/A") else value
        tokens = tokenizer(
            value, truncation=True, max_length=POSITION_COUNT - 2, return_tensors="pt"
        )
        torch.testing.assert_close(embedding, model(**tokens).last_hidden_state[0].mean(0))


def test_checksum_depends_on_the_weights_but_not_on_a_random_pooler(text_backbone, tmp_path):
    directory = write_text_backbone(tmp_path / "other", seed=1, add_pooling_layer=False)
    random_state, checksum = torch.get_rng_state(), TextBackbone(directory).checksum
    assert torch.equal(random_state, torch.get_rng_state())
    torch.manual_seed(1)
    assert TextBackbone(directory).checksum == checksum != TextBackbone(text_backbone).checksum


@pytest.mark.parametrize(
    ("pattern", "message"), [("*.safetensors", "model.safetensors"), ("tokenizer*", "tokenizer")]
)
def test_text_backbone_rejects_an_incomplete_directory(tmp_path, pattern, message):
    directory = write_text_backbone(tmp_path / "model")
    torch.save({}, Path(directory, "pytorch_model.bin"))
    for path in Path(directory).glob(pattern):
        path.unlink()
    with pytest.raises(FeedlightError, match=f"Cannot load the text backbone '.*': .*{message}"):
        TextBackbone(directory)


def test_text_backbone_rejects_missing_weights(tmp_path):
    directory = write_text_backbone(tmp_path / "model")
    path = Path(directory, "config.json")
    path.write_text(path.read_text().replace('"num_hidden_layers": 1', '"num_hidden_layers": 2'))
    with pytest.raises(FeedlightError, match=r"weights are missing, such as encoder\.layer\.1"):
        TextBackbone(directory)


def test_text_backbone_names_the_extra_if_transformers_is_missing(monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers.utils.logging", None)
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(FeedlightError, match=r"pip install 'feedlight\[pretrained\]'"):
        TextBackbone("organization/model")


def test_resolve_text_backbone_makes_only_directories_absolute(tmp_path):
    (tmp_path / "model").mkdir()
    assert resolve_text_backbone("model") == str(tmp_path / "model")
    assert resolve_text_backbone("local-dir:model") == str(tmp_path / "model")
    assert resolve_text_backbone("organization/model") == "organization/model"
