"""Rules, explanations, differences, pictures and evaluation."""
