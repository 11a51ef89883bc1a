"""Rules: what they are and cost, and how they are fitted, stored and written as source."""
