"""Takes one cell to its verdict. `steps.py` holds the steps in their order, and is the place to start.

engine.py       retries a cell, and shares eager's runs between the cells of one program
steps.py        obstacles -> run and compare -> causes -> stages -> verdict -> record
checker.py      runs one mode and compares it with eager: `declared.py` or `scripts/`, then `ranks.py`
evidence/       the further runs that tell a fault from rounding or chance
verdict/        from the differences that are left to findings, and a verdict
"""
