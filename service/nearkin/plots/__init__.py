"""Draws results as PNG or SVG pictures."""
