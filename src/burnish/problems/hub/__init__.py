"""Pretrained models, named as `hf:NAME` or `timm:NAME`."""
