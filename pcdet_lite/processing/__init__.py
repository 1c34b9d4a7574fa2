"""The stages that training and prediction share: recentre, crop, fit and pack."""
