"""Takes one cell to its verdict: weighs the differences, then finds their causes and stages."""
