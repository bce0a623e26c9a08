"""PyTorch modules and functions, through `torch.export`."""
