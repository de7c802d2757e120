"""The format version of results.json, for writers and for readers that do not import torch."""

RESULTS_FORMAT_VERSION = 1
