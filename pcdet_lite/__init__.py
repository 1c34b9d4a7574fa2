"""Train 3DSSD, CenterPoint and KPConv on your own lidar data."""
