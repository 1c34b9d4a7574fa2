# Your own scans and labels, read in place. docs/own-data.md shows the layouts.
_target_: pcdet_lite.data.Folder
root: ???
columns: null  # all the columns of files that name none, such as [x, y, z, intensity, _]
label_column: auto  # the column that holds point labels; auto looks for one if there are no label files
exclude: null  # files and folders to pass over, such as [bin, "*.ply"]

# What a text file of boxes does not say. `check` tests these against the points.
box_origin: center  # or bottom
yaw_unit: auto  # radians or degrees; auto is radians, unless the format says otherwise
swap_sides: false  # the width comes before the length
yaw_clockwise: false
kitti_lines: auto  # lidar reads KITTI's 15 columns in the scan's frame; lidar_hwl and lidar_lwh also order the sizes
lengthwise: null  # classes whose boxes are turned by 90° where they are wider than long, as CVAT may draw them

recentre: auto
ground_height: auto
length_scale: auto
augment:
  flip_x: auto
  flip_y: auto
