"""Measure the peak memory of a run with a cold feature cache, up to the size of CelebA.

    python benchmarks/memory.py      # requires Linux

The images are symbolic links to two generated files. To save time, ResNet-18 embeds them at
32 x 32 pixels.
"""

import argparse
import tempfile
from pathlib import Path

from common import measure_python, print_header, print_row
from PIL import Image


def write_celeba(directory: Path, image_count: int) -> None:
    """Write a dataset of single-color images in the file format of CelebA."""
    (image_directory := directory / "img_align_celeba").mkdir()
    for attribute, color in enumerate(["green", "blue"]):
        Image.new("RGB", (178, 218), color).save(directory / f"{attribute}.jpg")
    attribute_lines, split_lines = ["image_id,Blond_Hair,Male"], ["image_id,partition"]
    for index in range(image_count):
        name, label = f"{index:06}.jpg", index % 2
        attribute = label ^ (index % 7 == 0)
        (image_directory / name).symlink_to(directory / f"{attribute}.jpg")
        attribute_lines.append(f"{name},{label},{attribute}")
        split_lines.append(f"{name},{max(0, 10 * index // image_count - 7)}")
    (directory / "list_attr_celeba.csv").write_text("\n".join(attribute_lines))
    (directory / "list_eval_partition.csv").write_text("\n".join(split_lines))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--counts", nargs="+", type=int, default=[20_000, 200_000])
    args = parser.parse_args()
    print_header("Images", "Peak resident memory (MiB)", "Features (MiB)", "Time (s)")
    for image_count in args.counts:
        with tempfile.TemporaryDirectory() as directory:
            write_celeba(Path(directory), image_count)
            path_options = ("data.root", "data.cache", "trainer.default_root_dir")
            options = ["--config=configs/celeba/feed.yaml", "--data.image_size=32"]
            options += ["--data.backbone=resnet18.a1_in1k", "--trainer.max_epochs=2"]
            options += [f"--{name}={directory}" for name in path_options]
            usage = measure_python("train.py", "fit", *options)
            cache_bytes = sum(path.stat().st_size for path in Path(directory, "features").iterdir())
        print_row(image_count, usage.resident_mib, cache_bytes >> 20, round(usage.seconds))


if __name__ == "__main__":
    main()
