"""Statistics of the training split, and the `auto` settings that follow from them."""
