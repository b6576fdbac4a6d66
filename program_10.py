import torch
import torch.nn as nn
import torch.nn.functional as F


class Model(nn.Module):
    def __init__(self, option=1):
        super().__init__()
        self.a, self.b = nn.Linear(8, 8), nn.Linear(8, 8)
        self.r=nn.LSTM(8,8)

    def forward(self, x):
        y=self.r(self.a(x)[None])[0][0]
        return (self.b(y).softmax(-1).type_as(x)*y)


def get_inputs():
    return [torch.randn(4, 8)]
