"""Decides which failures a change caused. Pure: it reads no file and formats no report."""
