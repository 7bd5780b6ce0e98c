"""The results record and all that is made from it. Needs neither torch nor pytest.

PYTEST_DONT_REWRITE, as in `torchcase`.
"""
