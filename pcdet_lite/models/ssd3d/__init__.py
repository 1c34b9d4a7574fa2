"""3DSSD: Yang, Sun, Liu and Jia, CVPR 2020."""
