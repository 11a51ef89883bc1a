"""Dense products: out = alpha·a·b + beta·out, with a of m x k and b of k x n.

Indices keep their meaning throughout: i runs over m, j over n, and p over k.
"""
