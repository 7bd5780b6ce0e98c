# /// script
# [tool.torchcase]
# modes = ["eager"]
# expect.output = { a = [1.0, 2.0] }
#
# [tool.planted]
# check = "expect"
# stage = ""
# aspect = "values"
# place = "output['a']"
# call = 1
# expected = "2.0"
# actual = "3.0"
# ///
import torch
from _planting import PLANTED


def model():
    return {"a": torch.tensor([1.0, 3.0 if PLANTED else 2.0])}
