"""Looks for bugs that nobody has reported, by varying programs that pass.

    starts       a `Start` is a callee with one call's arguments, from a case, a test or torch's samples
    variations   each offers `Change`s to it: another dtype, a layout, a neighbour that fuses
    plan         picks the changes that were tried least, from the seed alone
    screen       compiles many variants as one graph, and sends several sets of values through it
    confirm      drops the changes that a `Lead` does not need, and runs what is left as a cell
    cause        says whether that is news, or what another finding or an existing case holds
    reduce       makes its tensors, and then its program, small
    hunt         gives all this to the processes, and writes the cases

Compiling is the cost, and a further call of a compiled graph is nearly free. So values are no part of a
variant: each variant gets all kinds of them.
"""
