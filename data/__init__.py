"""Small example tables. README.md in this folder credits them."""
