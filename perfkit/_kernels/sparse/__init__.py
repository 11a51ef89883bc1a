"""Sparse kernels. Row i of a CSR matrix has the entries p from starts[i] to starts[i + 1].

Entry p lies in column columns[p] and holds values[p].
"""
