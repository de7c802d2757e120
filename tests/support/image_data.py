"""Small image datasets in the real layouts, and a backbone that needs no download."""

import numpy as np
import timm
import torch
from PIL import Image

SPLIT_SIZES = (240, 61, 41)


def write_backbone(directory, seed=0, **config):
    """Return the name of a tiny ResNet with random weights and batch statistics."""
    torch.manual_seed(seed)
    overlay = {"input_size": (3, 32, 32), "crop_pct": 1.0} | config
    model = timm.create_model("test_resnet", pretrained_cfg_overlay=overlay)
    model(torch.randn(8, 3, 32, 32))
    timm.models._hub.save_for_hf(model, directory, safe_serialization=True)
    return f"local-dir:{directory}"


def iterate_samples():
    """Yield (id, split, label, attribute). One in six conflicts, and one in two in the test."""
    splits = np.random.default_rng(0).permutation(np.repeat(range(3), SPLIT_SIZES))
    for image_id, split in enumerate(splits.tolist(), start=1):
        label, pair_index = image_id % 2, image_id // 2
        yield image_id, split, label, label ^ (pair_index % (2 if split == 2 else 6) == 0)


def write_image(path, image_id, label, attribute):
    """Encode the attribute in the background color, and the label in a patch's brightness."""
    pixels = np.random.default_rng(image_id).integers(0, 30, (40 + image_id % 3, 48, 3), np.uint8)
    pixels[:, :, 2 * attribute] += 220
    pixels[16:24, 20:28] = 255 * label
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)


def write_waterbirds(directory):
    lines = ["img_id,img_filename,y,split,place,place_filename"]
    for image_id, split, label, attribute in iterate_samples():
        name = f"00{label}.Bird/Bird_{image_id:04}.jpg"
        write_image(directory / name, image_id, label, attribute)
        lines.append(f"{image_id},{name},{label},{split},{attribute},/o/ocean/{image_id}.jpg")
    (directory / "metadata.csv").write_text("\n".join(lines) + "\n")
    return directory


def write_celeba(directory, form="original", images="img_align_celeba"):
    names = ["5_o_Clock_Shadow", "Blond_Hair", *(f"Trait_{n}" for n in range(37)), "Male"]
    attributes, partition = [], []
    for image_id, split, label, attribute in iterate_samples():
        name = f"{image_id:06}.jpg"
        write_image(directory / images / name, image_id, label, attribute)
        attributes.append([name, *(2 * flag - 1 for flag in [0, label, *[1] * 37, attribute])])
        partition.append([name, split])
    if form == "original":
        rows = [" ".join(f"{cell:>2}" for cell in row) for row in attributes]
        tables = {
            "list_attr_celeba.txt": [str(len(rows)), " ".join(names) + " ", *rows],
            "list_eval_partition.txt": [f"{name} {split}" for name, split in partition],
        }
    else:
        tables = {
            "list_attr_celeba.csv": [["image_id", *names], *attributes],
            "list_eval_partition.csv": [["image_id", "partition"], *partition],
        }
        tables = {key: [",".join(map(str, row)) for row in rows] for key, rows in tables.items()}
    for name, lines in tables.items():
        (directory / name).write_bytes("\r\n".join([*lines, ""]).encode())
    return directory
