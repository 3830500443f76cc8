"""Nearkin beside its peers, in one run and with the answers checked. Each module is a suite."""
