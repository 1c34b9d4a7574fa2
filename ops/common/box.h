// Geometry of `x y z l w h yaw` boxes, in double precision so that map coordinates lose nothing.
#pragma once

#include "common/portable.h"

struct Box {
  double x, y, z, half_l, half_w, half_h, yaw, cos_yaw, sin_yaw;
};

PORTABLE Box load_box(const double* row) {
  return {row[0], row[1], row[2], row[3] / 2, row[4] / 2, row[5] / 2, row[6], cos(row[6]), sin(row[6])};
}

// The radius of the circle around the footprint.
PORTABLE double reach(const Box& box) { return sqrt(box.half_l * box.half_l + box.half_w * box.half_w); }

// Faces count as inside.
PORTABLE bool holds(const Box& box, double x, double y, double z) {
  const double dx = x - box.x, dy = y - box.y;
  return (fabs(z - box.z) <= box.half_h) & (fabs(dx * box.cos_yaw + dy * box.sin_yaw) <= box.half_l) &
         (fabs(dy * box.cos_yaw - dx * box.sin_yaw) <= box.half_w);
}

// ∫ x dy along the edge (x0, y0) → (x1, y1), after each of its points is clamped into |x| ≤ half_l, |y| ≤ half_w.
// Summed around a polygon, this is the area that it shares with that rectangle. The sum is continuous in the corners,
// so edges that coincide or touch need no special case.
PORTABLE double clamped_edge_area(double x0, double y0, double x1, double y1, double half_l, double half_w) {
  const double from_y = clamp(y0, -half_w, half_w), to_y = clamp(y1, -half_w, half_w);
  if (from_y == to_y) return 0;
  const double slope = (x1 - x0) / (y1 - y0);
  const double a = x0 + (from_y - y0) * slope, b = x0 + (to_y - y0) * slope;
  const double from_x = clamp(a, -half_l, half_l), to_x = clamp(b, -half_l, half_l);
  if (from_x == to_x) return from_x * (to_y - from_y);
  const double mean_x = (from_x * (from_x - a) + (from_x + to_x) / 2 * (to_x - from_x) + to_x * (b - to_x)) / (b - a);
  return mean_x * (to_y - from_y);
}

PORTABLE double shared_area(const Box& a, const Box& b) {
  // b's centre and heading in a's frame. Equal headings are exact, so that a box's IoU with itself is exactly 1.
  const double dx = b.x - a.x, dy = b.y - a.y;
  const double x = dx * a.cos_yaw + dy * a.sin_yaw, y = dy * a.cos_yaw - dx * a.sin_yaw;
  const double c = a.yaw == b.yaw ? 1 : a.cos_yaw * b.cos_yaw + a.sin_yaw * b.sin_yaw;
  const double s = a.cos_yaw * b.sin_yaw - a.sin_yaw * b.cos_yaw;
  const double lx = b.half_l * c, ly = b.half_l * s, wx = -b.half_w * s, wy = b.half_w * c;

  // Separating axes: boxes that are apart share exactly 0, not a rounding error.
  const bool meet = (fabs(x) < a.half_l + fabs(lx) + fabs(wx)) & (fabs(y) < a.half_w + fabs(ly) + fabs(wy)) &
                    (fabs(x * c + y * s) < b.half_l + a.half_l * fabs(c) + a.half_w * fabs(s)) &
                    (fabs(y * c - x * s) < b.half_w + a.half_l * fabs(s) + a.half_w * fabs(c));
  if (!meet) return 0;

  const double xs[4] = {x + lx + wx, x - lx + wx, x - lx - wx, x + lx - wx};
  const double ys[4] = {y + ly + wy, y - ly + wy, y - ly - wy, y + ly - wy};
  double area = 0;
  for (int i = 0; i < 4; ++i) {
    area += clamped_edge_area(xs[i], ys[i], xs[(i + 1) % 4], ys[(i + 1) % 4], a.half_l, a.half_w);
  }
  return area;
}

// Of the volumes if `solid`, otherwise of the footprints. A box with a side of 0 or less overlaps nothing.
PORTABLE double box_iou(const Box& a, const Box& b, bool solid) {
  const double height_a = solid ? 2 * a.half_h : 1, height_b = solid ? 2 * b.half_h : 1;
  const double height = solid ? lesser(a.half_h + b.half_h - fabs(a.z - b.z), lesser(height_a, height_b)) : 1;
  if (!(height > 0 && a.half_l > 0 && a.half_w > 0 && b.half_l > 0 && b.half_w > 0)) return 0;
  const double shared = shared_area(a, b) * height;
  if (!(shared > 0)) return 0;
  const double size_a = 4 * a.half_l * a.half_w * height_a, size_b = 4 * b.half_l * b.half_w * height_b;
  return clamp(shared / (size_a + size_b - shared), 0.0, 1.0);
}

// For one pair on its own: most are far apart, and are settled before any sine is taken.
PORTABLE double iou_of_rows(const double* a, const double* b, bool solid) {
  const double sides = (a[3] + a[4] + b[3] + b[4]) / 2;
  return fabs(a[0] - b[0]) < sides && fabs(a[1] - b[1]) < sides ? box_iou(load_box(a), load_box(b), solid) : 0;
}
