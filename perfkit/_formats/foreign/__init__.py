"""Other tools' files. Each reader gives a `Report`, and `assembly` makes a result of them."""
