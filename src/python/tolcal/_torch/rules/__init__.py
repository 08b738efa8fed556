"""A rule for each of PyTorch's ops."""
