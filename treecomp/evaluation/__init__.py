"""How well a model, or a way of training, does on labelled rows."""
