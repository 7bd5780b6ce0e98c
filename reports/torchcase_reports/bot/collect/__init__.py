"""Fetches what triage needs from GitHub: runs, jobs and their results, baselines, and open issues."""
