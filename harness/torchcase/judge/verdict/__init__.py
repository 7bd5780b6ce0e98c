"""From a cell's differences to its verdict: one finding for each cause, its stage, and `known` entries."""
