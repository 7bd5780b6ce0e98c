"""Shows a pull request's state on GitHub, in the results comment and the required check."""
