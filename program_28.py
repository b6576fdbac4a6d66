import torch
import torch.nn as nn
import torch.nn.functional as F


class Model(nn.Module):
    def __init__(self, option=1):
        super().__init__()
        self.a, self.b = nn.Linear(8, 8), nn.Linear(8, 8)

    def forward(self, x):
        return self.a(x).half().float()+ (x>0).to(torch.int32)


def get_inputs():
    return [torch.randn(4, 8)]
