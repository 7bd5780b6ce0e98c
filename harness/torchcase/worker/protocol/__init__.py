"""Everything that passes between the host and a worker. Both sides use these records, sent as JSON.

The host writes a `Job` into a folder, and one process answers there with an `Answer`.
"""
