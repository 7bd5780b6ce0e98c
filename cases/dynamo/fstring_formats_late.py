"""f-strings built before and after a mutation of an object show the same state."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#177582"
# tags = ["dynamo"]
# modes = ["eager", "compile.eager"]
# known = [
#   { mode = "compile.eager", torch = ">=2.3,<2.16", check = "stdout", match = "call 1: eager printed 'was Counter(0) now Counter(1)', compiled printed 'was Counter(0) now Counter(0)'", max_elements = 2 },
#   { mode = "compile.eager", torch = ">=2.1,<2.3", check = "unchecked", match = "no graph was captured, so the compiler was not tested" },
# ]
# ///
import torch


class Counter:
    def __init__(self):
        self.n = 0

    def __repr__(self):
        return f"Counter({self.n})"


def model(v, counter):
    before = f"was {counter}"
    counter.n += 1
    after = f"now {counter}"
    v = v + 1
    print(before, after)
    return v


args = (torch.ones(2), Counter())
