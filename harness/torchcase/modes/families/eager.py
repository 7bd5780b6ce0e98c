"""Defines the mode `eager`, which compiles nothing, and is the reference for every other mode."""

from torchcase.modes.mode import Family, Mode
from torchcase.worker.protocol.recipe import Recipe
from torchcase_reports.formats.results import EAGER

FAMILY = Family((Mode(Recipe(EAGER), side="eager", stage="eager", seconds=0.03),))
