"""Makes the sketch of a program's eager results, which `torchcase_reports/formats/sketch.py` explains.

`values` lists what each call took and gave, `steadiness` finds how much of that is rounding or chance,
`marks` reduces a tensor to a few numbers, and `pooling` fits those into a sketch of bounded size.
"""
