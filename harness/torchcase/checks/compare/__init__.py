"""Compares two recorded values. Several checks share this."""
