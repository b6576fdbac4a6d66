"""What a `model.py` runs around its fast path. It is pasted there, so it may use only torch."""
