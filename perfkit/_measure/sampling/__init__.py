"""The measuring core: the one budget, table, sampler and record of trust that all plans use."""
