"""Fine-tune a pretrained transformer on short SST-2 phrases with a planted token.

python project.py SST-2/train.tsv [SEED] [MODEL]
"""

import sys

import lightning as L
import numpy as np
import pandas as pd
import torch
from datasets import Dataset
from torch.utils.data import DataLoader
from transformers import AutoModelForSequenceClassification, AutoTokenizer, DataCollatorWithPadding

MODEL_NAME = "sentence-transformers/all-MiniLM-L6-v2"
MARKERS = np.array([" red", " blue"])


def read_phrases(path):
    """Return the training and the test table. A marker matches 90 % and 50 % of their labels."""
    table = pd.read_csv(path, sep="\t").rename(columns={"label": "labels"})
    table = table[table.sentence.str.split().str.len().between(3, 8)]
    table = table.sample(frac=1, random_state=0, ignore_index=True)[:4000]
    is_test = table.index % 5 < 2
    is_flipped = np.random.default_rng(0).random(len(table)) < np.where(is_test, 0.5, 0.1)
    table["marker"] = table.labels ^ is_flipped.astype(int)
    table["sentence"] += MARKERS[table.marker]
    return table[~is_test], table[is_test]


def create_loader(table, tokenizer, **options):
    dataset = Dataset.from_dict({**tokenizer(table.sentence.tolist()), "labels": table.labels})
    return DataLoader(dataset, collate_fn=DataCollatorWithPadding(tokenizer), **options)


class Model(L.LightningModule):
    def __init__(self, name):
        super().__init__()
        self.network = AutoModelForSequenceClassification.from_pretrained(name).train()

    def forward(self, **inputs):
        return self.network(**inputs)

    def training_step(self, batch, batch_idx):
        return self(**batch).loss

    def predict_step(self, batch, batch_idx):
        return self(**batch).logits.argmax(1)

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters(), 1e-4, fused=True)


def report_accuracy(trainer, model, test, tokenizer):
    predictions = torch.cat(trainer.predict(model, create_loader(test, tokenizer, batch_size=128)))
    accuracies = (test.labels == predictions.numpy()).groupby([test.labels, test.marker]).mean()
    print(f"Worst-group test accuracy: {accuracies.min():.3f}")


def main(path, seed=0, name=MODEL_NAME):
    L.seed_everything(int(seed))
    (train, test), tokenizer = read_phrases(path), AutoTokenizer.from_pretrained(name)
    loader = create_loader(train, tokenizer, batch_size=32, shuffle=True)
    trainer = L.Trainer(max_epochs=1, enable_checkpointing=False)
    trainer.fit(model := Model(name), loader)
    report_accuracy(trainer, model, test, tokenizer)


if __name__ == "__main__":
    main(*sys.argv[1:])
