"""File formats and file I/O: checkpoints, partitions and output directories."""
