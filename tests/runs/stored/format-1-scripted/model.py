class ModelNew:
    speed = 2
    tag = ''
