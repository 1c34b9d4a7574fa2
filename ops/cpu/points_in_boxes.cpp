// The boxes are listed in the cells of a ground grid, so most points are settled by one look at an empty cell.
#include <algorithm>
#include <numeric>

#include "common/box.h"
#include "cpu/bind.h"

namespace {

// Equal cells along one axis. Whatever lies beyond either end falls into the cell at that end, and NaN into the first.
struct Axis {
  double low = 0, length = 0, scale = 0;
  int cells = 1;

  // Spans the bulk of the centres, so that a few far boxes do not squeeze the others into one cell.
  void cover(std::vector<double> centers, double margin) {
    std::sort(centers.begin(), centers.end());
    const size_t skipped = centers.size() / 64;
    low = centers[skipped] - margin, length = centers[centers.size() - 1 - skipped] + margin - low;
  }

  void divide(int count) { cells = count, scale = length > 0 ? count / length : 0; }

  int cell(double value) const { return int(clamp((value - low) * scale, 0.0, cells - 1.0)); }
};

class BoxGrid {
 public:
  BoxGrid(const double* rows, int64_t count, int64_t points) : boxes_(count) {
    std::vector<double> xs(count), ys(count);
    double mean_reach = 0;
    for (int64_t i = 0; i < count; ++i) {
      boxes_[i] = load_box(rows + 7 * i);
      xs[i] = boxes_[i].x, ys[i] = boxes_[i].y, mean_reach += reach(boxes_[i]) / count;
    }
    x_.cover(xs, 2 * mean_reach), y_.cover(ys, 2 * mean_reach);
    // Coarsen until the lists are no larger than the job: a big box is listed in many cells.
    for (double most = clamp(points / 4.0, 1.0, 1e6);; most = greater(most / 4, 1.0)) {
      x_.divide(clamp(sqrt(most * x_.length / y_.length), 1.0, most)), y_.divide(most / x_.cells);
      int64_t entries = 0;
      for (const Box& box : boxes_) {
        const Cells cells = cells_under(box);
        entries += (cells.last_x - cells.first_x + 1) * (cells.last_y - cells.first_y + 1);
      }
      if (entries <= points / 4 + 16 * count) break;
    }
    starts_.resize(x_.cells * y_.cells + 1);
    for (const Box& box : boxes_) for_cells_under(box, [&](int cell) { ++starts_[cell]; });
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    listed_.resize(starts_.back());
    for (int64_t i = count - 1; i >= 0; --i)
      for_cells_under(boxes_[i], [&](int cell) { listed_[--starts_[cell]] = i; });
  }

  int64_t first_holding(double x, double y, double z) const {
    const int cell = y_.cell(y) * x_.cells + x_.cell(x);
    for (int64_t at = starts_[cell]; at < starts_[cell + 1]; ++at) {
      if (holds(boxes_[listed_[at]], x, y, z)) return listed_[at];
    }
    return -1;
  }

 private:
  struct Cells {
    int first_x, last_x, first_y, last_y;
  };

  Cells cells_under(const Box& box) const {
    const double c = fabs(box.cos_yaw), s = fabs(box.sin_yaw), l = fabs(box.half_l), w = fabs(box.half_w);
    const double slack = 1e-9 * (l + w);  // for points that `holds` rounds onto a face
    const double dx = l * c + w * s + slack, dy = l * s + w * c + slack;
    return {x_.cell(box.x - dx), x_.cell(box.x + dx), y_.cell(box.y - dy), y_.cell(box.y + dy)};
  }

  template <class Visit> void for_cells_under(const Box& box, Visit visit) const {
    const Cells cells = cells_under(box);
    for (int y = cells.first_y; y <= cells.last_y; ++y) {
      for (int x = cells.first_x; x <= cells.last_x; ++x) visit(y * x_.cells + x);
    }
  }

  std::vector<Box> boxes_;
  Axis x_, y_;
  std::vector<int64_t> starts_;  // [cells + 1] into listed_
  std::vector<int32_t> listed_;  // each cell's boxes, in rising order
};

template <class T>
void points_in_boxes(const Strided<T>& xyz, const In<int64_t, 1>& offsets, const In<double, 2>& boxes,
                     const In<int64_t, 1>& box_offsets, const Out<int64_t, 1>& owners, int threads) {
  check_offsets("offsets", offsets, xyz.shape(0));
  check_offsets("box_offsets", box_offsets, boxes.shape(0));
  check_finite("boxes", boxes);
  const auto points = xyz.view();
  int64_t* out = owners.data();
  for (size_t b = 0; b + 1 < offsets.size(); ++b) {
    const int64_t begin = offsets(b), end = offsets(b + 1), first_box = box_offsets(b);
    if (box_offsets(b + 1) == first_box) {
      std::fill(out + begin, out + end, -1);
      continue;
    }
    const BoxGrid grid(boxes.data() + 7 * first_box, box_offsets(b + 1) - first_box, end - begin);
#pragma omp parallel for num_threads(threads) if (end - begin > 32768)
    for (int64_t i = begin; i < end; ++i) {
      const int64_t box = grid.first_holding(points(i, 0), points(i, 1), points(i, 2));
      out[i] = box < 0 ? -1 : first_box + box;
    }
  }
}

}  // namespace

KERNELS(m) {
  def_kernel(m, "points_in_boxes", points_in_boxes<float>);
  def_kernel(m, "points_in_boxes", points_in_boxes<double>);
}
