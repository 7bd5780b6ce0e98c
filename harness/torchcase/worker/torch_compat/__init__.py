"""Every use of torch's private APIs, and every test of its release, with one file for each job.

Each function holds from torch 2.1 to 2.16, unless its docstring names other releases. Callers write
`torch_compat.name`, whichever file holds it.

What the host must read without importing torch is kept elsewhere: `entry_points.py`, the steps of each mode,
and the code that `repro` quotes.
"""

# ruff: noqa: F403
from .caches import *
from .compiler import *
from .counters import *
from .cuda_codegen import *
from .devices import *
from .errors import *
from .export import *
from .modules import *
from .release import *
from .samples import *
from .tensors import *
from .tracing import *
from .triton_driver import *
