"""How often perfkit's own intervals, rules and causes are right, and how quick its widgets are."""
