"""A model in words: its outline, rules, explanations and differences."""
