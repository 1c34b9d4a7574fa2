"""The centre head: a heatmap of objects' centres, and a box at each cell."""
