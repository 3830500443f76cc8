"""Readers, and the preparation that turns a table into a float matrix."""
