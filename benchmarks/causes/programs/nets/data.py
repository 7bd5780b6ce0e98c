"""Tokenizing, batching and preparing images."""

import torch


class CharTokenizer:
    PAD = 0

    def __init__(self, corpus):
        letters = sorted(set("".join(corpus)))
        self.ids = {letter: number + 1 for number, letter in enumerate(letters)}

    def __len__(self):
        return len(self.ids) + 1

    def encode(self, text):
        return [self.ids[letter] for letter in text]


def pad_batch(rows, length, pad=0):
    return torch.tensor([row[:length] + [pad] * (length - len(row)) for row in rows])


def standardize(x, dim=0):
    return (x - x.mean(dim, keepdim=True)) / (x.std(dim, keepdim=True) + 1e-5)


def synthetic_images(count, size, channels=3):
    pixels = torch.randint(0, 256, (count, channels, size, size), dtype=torch.uint8)
    return standardize(pixels.float() / 255, dim=(0, 2, 3))
