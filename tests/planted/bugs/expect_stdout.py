# /// script
# [tool.torchcase]
# modes = ["eager"]
# expect.stdout = "False"
#
# [tool.planted]
# check = "expect"
# stage = ""
# says = "contain 'False'"
# ///
from _planting import PLANTED


def model():
    print(PLANTED)
