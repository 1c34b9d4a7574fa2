"""A second stage for any detector, which corrects each box from the points around it."""
