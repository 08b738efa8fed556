"""A back end written against release 1.2."""


def sum(a):
    return a.cumsum(-1, dtype=a.dtype)[..., -1]


def matmul(a, b):
    return a @ b
