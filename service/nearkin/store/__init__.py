"""Immutable models and datasets by id."""
