"""Observes a program where it meets the compiler, and otherwise leaves it alone.

`compiling`, `exporting` and `targets` put hooks where a program may be handed over. Each hook makes a `Door`,
and gives the user's code something whose calls go through that door. The `Hub` passes each outermost call to
the `Watch`, which records it. For as long as such a call lasts, every hook is lifted, so the compiler sees
the very functions that it would see in a plain run.
"""
