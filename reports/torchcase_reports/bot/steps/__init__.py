"""Holds the bot's entry points: the steps of `torchcase bot`, and `torchcase report --post`."""
