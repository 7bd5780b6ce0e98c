"""Reads a case's header and the project's settings. A case file is never imported here."""
