"""Records one call: everything that its caller could observe, as plain data."""
