"""The syntax of every target language and page, as Jinja templates."""
