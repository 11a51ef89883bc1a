"""perfkit's own kernels. They trust their arguments: `_ops` checks them first."""
