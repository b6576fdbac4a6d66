import torch
import torch.nn as nn
import torch.nn.functional as F

class B(nn.Module):
    def __init__(self):
        super().__init__(); self.a=nn.Linear(8,8)
    def forward(self,x): return x+self.a(x).tanh()


class Model(nn.Module):
    def __init__(self, option=1):
        super().__init__()
        self.head=nn.Linear(8,8)
        self.layers=nn.Sequential(*(B() for _ in range(20)))

    def forward(self, x):
        return self.head(self.layers(x).type_as(x)).relu()


def get_inputs():
    return [torch.randn(4, 8)]
