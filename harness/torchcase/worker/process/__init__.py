"""The worker's processes: the fork server, its warm-up, and the life of one job."""
