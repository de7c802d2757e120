"""Locate, extract and read the files of public datasets."""
