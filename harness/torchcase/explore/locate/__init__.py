"""`torchcase locate`: finds the operator at fault by experiments, each of which our checks judge.

Looking at every intermediate value would change what the compiler fuses, and may hide the fault. So an
experiment looks at nothing new: it lets only a range of Dynamo's operators reach the backend, runs the rest
in eager, and asks whether the cell's finding is there.

1. With no operator compiled the finding must be gone, or else Dynamo is at fault. With all, it must be there.
2. Bisection finds the first operator with which it appears, then the last one from which it still does.
3. Among the values that leave that range in any case, the first wrong one names the operator.
4. The answer is confirmed only if the whole program loses the finding once that line runs in eager. A split
   can itself give the compiler something new to get wrong, so the range alone proves too little.

Where step 1 fails, `clues.py` reads a suspect from the error and its traceback.
"""
