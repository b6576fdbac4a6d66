import torch
import torch.nn as nn
import torch.nn.functional as F


class Model(nn.Module):
    def __init__(self, option=1):
        super().__init__()
        self.a, self.b = nn.Linear(8, 8), nn.Linear(8, 8)

    def forward(self, x):
        y=self.a(x)[:, :1].expand(4,8)
        return (y+x).t().reshape(-1).sin()


def get_inputs():
    return [torch.randn(4, 8)]
