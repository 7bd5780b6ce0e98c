"""Chooses what a converted case's header says, and puts it above the script."""
