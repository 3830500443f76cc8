"""A small typed client for the Nearkin service."""

from nearkin_client.client import Client
from nearkin_client.errors import NearkinError
from nearkin_client.results import (
    Dataset,
    Evaluation,
    Fit,
    Labels,
    Neighbors,
    Prediction,
    Profile,
    Tuning,
)

__all__ = [
    "Client",
    "Dataset",
    "Evaluation",
    "Fit",
    "Labels",
    "NearkinError",
    "Neighbors",
    "Prediction",
    "Profile",
    "Tuning",
]
