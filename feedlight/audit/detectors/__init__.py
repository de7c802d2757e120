"""Detectors, which propose features that predict the label. Each file has one."""
