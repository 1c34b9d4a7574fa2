"""What an epoch draws: frames, chips or spheres."""
