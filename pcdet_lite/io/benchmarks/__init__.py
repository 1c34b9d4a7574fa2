"""The files of the public datasets: KITTI, nuScenes and S3DIS."""
