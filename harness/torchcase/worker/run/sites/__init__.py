"""Hooks the sites: the places where a script or a test hands a program to torch.compile or export.

Each hook makes a `TrackedProgram`, and gives the user's code a wrapper around the result. The `SiteRegistry`
passes each outermost call of a wrapper to the `ScriptObserver` in `run/observer/`, which records it. For as
long as such a call lasts, every hook is suspended, so the compiler sees the very functions that it would see
in a plain run.
"""
