"""Talks to GitHub: its REST API, and the environment that Actions gives a step."""
