"""Turns the parameters that every algorithm leaves to the service from `auto` into numbers."""

from typing import Any

from nearkin.algorithms.contract import Algorithm, P, Shape, Training


def resolve(algorithm: Algorithm[P, Any], training: Training, params: P) -> tuple[P, list[str]]:
    """The parameters to fit with, and notes on how they were chosen."""
    return params, []


def memory(algorithm: Algorithm[P, Any], shape: Shape, params: P) -> int:
    """The peak bytes of `resolve`, which are free again before the fit."""
    return 0
