"""The stages that training and prediction share: recentre, crop, make the model's input, and pack."""
