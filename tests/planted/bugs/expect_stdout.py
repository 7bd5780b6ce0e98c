# /// script
# [tool.torchcase]
# modes = ["eager"]
# expect.stdout = "False"
#
# [tool.planted]
# check = "expect"
# stage = ""
# aspect = "stdout"
# place = "stdout"
# expected = "'False'"
# ///
from _planting import PLANTED


def model():
    print(PLANTED)
