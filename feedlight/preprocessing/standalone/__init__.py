"""Conversion of raw inputs to tensors.

An export concatenates these modules. So they import only each other from feedlight, with
`from MODULE import NAME`, and their top-level names are distinct.
"""
