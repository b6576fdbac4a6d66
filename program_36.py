import torch
import torch.nn as nn
import torch.nn.functional as F


class Model(nn.Module):
    def __init__(self, option=1):
        super().__init__()
        self.a, self.b = nn.Linear(8, 8), nn.Linear(8, 8)

    def forward(self, x):
        v,i=self.a(x).topk(3)
        return self.b(x).gather(1,i)*v


def get_inputs():
    return [torch.randn(4, 8)]
