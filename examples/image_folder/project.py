"""Fine-tune a timm model on DIRECTORY/{train,val}/CLASS/*, with augmentation.

python project.py DIRECTORY [MODEL] [IMAGE_SIZE] [DEVICE_COUNT] [SEED]
"""

import sys
from pathlib import Path

import lightning as L
import timm
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from torch import nn
from torch.utils.data import DataLoader
from torchmetrics import Accuracy
from torchvision import transforms
from torchvision.datasets import ImageFolder


class Model(L.LightningModule):
    def __init__(self, name, class_count):
        super().__init__()
        self.save_hyperparameters()
        self.network = timm.create_model(name, pretrained=True, num_classes=class_count)
        self.criterion = nn.CrossEntropyLoss()
        self.accuracy = Accuracy("multiclass", num_classes=class_count)

    def forward(self, images):
        return self.network(images)

    def training_step(self, batch, batch_idx):
        images, labels = batch
        return self.criterion(self(images), labels)

    def validation_step(self, batch, batch_idx):
        images, labels = batch
        self.accuracy.update(self(images), labels)
        self.log("val/accuracy", self.accuracy)

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters(), 1e-3)


def create_loaders(directory, size):
    normalize = [transforms.ToTensor(), transforms.Normalize(0.45, 0.225)]
    crop = transforms.RandomResizedCrop(size, (0.7, 1))
    train = ImageFolder(directory / "train", transforms.Compose([crop, *normalize]))
    resize = transforms.Resize((size, size))
    val = ImageFolder(directory / "val", transforms.Compose([resize, *normalize]))
    return DataLoader(train, 32, shuffle=True, drop_last=True), DataLoader(val, 128)


def main(directory, name="resnet18.a1_in1k", image_size=224, device_count=1, seed=0):
    L.seed_everything(int(seed))
    loaders = create_loaders(Path(directory), int(image_size))
    class_count, devices = len(loaders[0].dataset.classes), int(device_count)
    checkpoint = ModelCheckpoint("checkpoints", "best", "val/accuracy", mode="max")
    trainer = L.Trainer(max_epochs=5, devices=devices, callbacks=[checkpoint])
    trainer.fit(Model(name, class_count), *loaders)


if __name__ == "__main__":
    main(*sys.argv[1:])
