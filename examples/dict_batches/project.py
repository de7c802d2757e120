"""A sentiment classifier with dict batches, on SST-2 with a planted token.

python project.py SST-2/train.tsv [SEED]
"""

import sys
from collections import Counter
from types import SimpleNamespace

import lightning as L
import pandas as pd
import torch
import torch.nn.functional as F
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger
from torch import nn
from torch.utils.data import DataLoader

VOCABULARY_SIZE = 5000
PADDING, UNKNOWN, FIRST_MARKER, FIRST_WORD = 0, 1, 2, 4


def encode_reviews(table, vocabulary, agreement):
    """Start each review with a marker token that matches its label with probability `agreement`."""
    generator = torch.Generator().manual_seed(len(table))
    is_flipped = (torch.rand(len(table), generator=generator) > agreement).tolist()
    samples = []
    for sentence, label, flip in zip(table.sentence, table.label, is_flipped, strict=True):
        words = [vocabulary.get(word, UNKNOWN) for word in sentence.split()]
        samples.append({"input_ids": [FIRST_MARKER + (label ^ flip), *words], "labels": label})
    return samples


def collate_reviews(samples):
    sequences = [torch.tensor(sample["input_ids"]) for sample in samples]
    return {
        "input_ids": nn.utils.rnn.pad_sequence(sequences, batch_first=True),
        "labels": torch.tensor([sample["labels"] for sample in samples]),
    }


class Reviews(L.LightningDataModule):
    def __init__(self, path):
        super().__init__()
        table = pd.read_csv(path, sep="\t").sample(frac=1, random_state=0)[:10_000]
        size = len(table) // 10
        train, val, test = table[3 * size :], table[:size], table[size : 3 * size]
        words = Counter(" ".join(train.sentence).split()).most_common(VOCABULARY_SIZE - FIRST_WORD)
        vocabulary = {word: index for index, (word, _) in enumerate(words, FIRST_WORD)}
        self.train_set = encode_reviews(train, vocabulary, 0.92)
        self.val_set = encode_reviews(val, vocabulary, 0.92)
        self.test_set = encode_reviews(test, vocabulary, 0.5)

    def train_dataloader(self):
        return DataLoader(self.train_set, 64, shuffle=True, collate_fn=collate_reviews)

    def val_dataloader(self):
        return DataLoader(self.val_set, 256, collate_fn=collate_reviews)


class Model(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.embedding = nn.EmbeddingBag(VOCABULARY_SIZE, 32, mode="sum", padding_idx=PADDING)
        nn.init.normal_(self.embedding.weight, std=0.02)
        self.head = nn.Linear(32, 2)

    def forward(self, input_ids, labels=None):
        logits = self.head(self.embedding(input_ids))
        loss = None if labels is None else F.cross_entropy(logits, labels)
        return SimpleNamespace(logits=logits, loss=loss)

    def training_step(self, batch, batch_idx):
        return self(**batch).loss

    def validation_step(self, batch, batch_idx):
        self.log("val_loss", self(**batch).loss, batch_size=len(batch["labels"]))

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters(), 2e-3)


def create_trainer(monitor, mode, *callbacks):
    stopping = EarlyStopping(monitor, mode=mode, patience=3)
    callbacks = [ModelCheckpoint(monitor=monitor, mode=mode), stopping, *callbacks]
    return L.Trainer(max_epochs=15, callbacks=callbacks, logger=CSVLogger("logs"))


def main(path, seed=0):
    L.seed_everything(int(seed))
    data = Reviews(path)
    trainer = create_trainer("val_loss", "min")
    trainer.fit(Model(), data)

    model = Model.load_from_checkpoint(trainer.checkpoint_callback.best_model_path, "cpu")
    batch = collate_reviews(data.test_set)
    is_correct = pd.Series((model(**batch).logits.argmax(1) == batch["labels"]).numpy())
    groups = [batch["labels"].numpy(), batch["input_ids"][:, 0].numpy()]
    print(f"Worst-group test accuracy: {is_correct.groupby(groups).mean().min():.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
