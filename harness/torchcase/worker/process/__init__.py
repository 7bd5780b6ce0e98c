"""Manages the worker's processes: the fork server, its warm-up, and the process of each job."""
