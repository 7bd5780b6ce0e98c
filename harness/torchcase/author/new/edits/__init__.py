"""Edits a reporter's script so that it runs as a case. Most edits leave a note for the user."""
