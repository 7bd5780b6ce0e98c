"""Holds one file for each family of modes. Each defines a `FAMILY`."""
