"""The public calls. Each only joins the parts that do the work."""
