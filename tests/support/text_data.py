"""A tiny random BERT, and a table of text in its vocabulary."""

from random import Random

import pandas as pd
import pytest
import torch

CLASS_WORDS = {"negative": ["bad", "dull"], "positive": ["good", "fine"]}
FILLER_WORDS = [f"word{index}" for index in range(12)]
HIDDEN_SIZE, POSITION_COUNT = 32, 18


def write_text_backbone(directory, seed=0, **model_options):
    """Return the directory of a saved model and tokenizer, or skip without transformers."""
    transformers = pytest.importorskip("transformers")
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "never", *FILLER_WORDS]
    tokens += [word for words in CLASS_WORDS.values() for word in words]
    config = transformers.BertConfig(
        vocab_size=len(tokens),
        hidden_size=HIDDEN_SIZE,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=HIDDEN_SIZE,
        max_position_embeddings=POSITION_COUNT,
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        transformers.BertModel(config, **model_options).save_pretrained(directory)
    vocabulary = {token: index for index, token in enumerate(tokens)}
    transformers.BertTokenizer(vocab=vocabulary).save_pretrained(directory)
    return str(directory)


def create_text_table(row_count=600, seed=0, token_rates=(0.6, 0.1)):
    """Return rows whose `review` has a word of its class in 80 % of them. `context` is noise.

    `token_rates` are the frequencies of "never" in negative and in positive reviews.
    """
    rng, classes, rows = Random(seed), list(CLASS_WORDS), []
    for index in range(row_count):
        label = index % 2
        words = rng.choices(FILLER_WORDS, k=4)
        words.append(rng.choice(CLASS_WORDS[classes[label ^ (rng.random() < 0.2)]]))
        words.append("never" if rng.random() < token_rates[label] else rng.choice(FILLER_WORDS))
        context = " ".join(rng.choices(FILLER_WORDS, k=5))
        rows.append({"context": context, "review": " ".join(words), "label": classes[label]})
    return pd.DataFrame(rows)
