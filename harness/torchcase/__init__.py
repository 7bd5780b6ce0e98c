"""Runs cases. The public interface is the command line and the pytest options; modules are private."""
