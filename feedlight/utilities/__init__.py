"""Helpers that depend on no other part of feedlight except `errors`."""
