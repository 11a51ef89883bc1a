"""`bisect`: the commits at which a benchmark changed."""
