import torch
import torch.nn as nn
import torch.nn.functional as F


class Model(nn.Module):
    def __init__(self, option=1):
        super().__init__()
        self.a, self.b = nn.Linear(8, 8), nn.Linear(8, 8)
        self.register_buffer('h',torch.zeros(4,8))

    def forward(self, x):
        self.h=self.a(x)+self.h
        return self.b(self.h)


def get_inputs():
    return [torch.randn(4, 8)]
