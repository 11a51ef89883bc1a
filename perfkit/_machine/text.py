"""Users' text, made safe to print."""


def one_line(text: str) -> str:
    """A label from a file must not move the cursor or colour the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
