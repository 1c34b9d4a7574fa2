# metrics.csv alone. Every run writes it, whatever the logger.
kind: csv
