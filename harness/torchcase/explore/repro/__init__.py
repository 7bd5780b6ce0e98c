"""Writes one finding of one cell as a script that needs only torch. Start at `script.py`."""
