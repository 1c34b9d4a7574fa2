#include "common/box.h"
#include "cpu/bind.h"

namespace {

template <class T>
void box_iou_matrix(const In<double, 2>& a, const In<double, 2>& b, bool solid, const Out<T, 2>& iou, int threads) {
  check_finite("Boxes a", a);
  check_finite("Boxes b", b);
  const int64_t rows = a.shape(0), columns = b.shape(0);
  std::vector<Box> others(columns);
  std::vector<double> reaches(columns);
  for (int64_t j = 0; j < columns; ++j) reaches[j] = reach(others[j] = load_box(b.data() + 7 * j));

#pragma omp parallel for num_threads(threads) schedule(dynamic, 16) if (rows * columns > 16384)
  for (int64_t i = 0; i < rows; ++i) {
    const Box box = load_box(a.data() + 7 * i);
    const double own_reach = reach(box);
    T* out = iou.data() + i * columns;
    for (int64_t j = 0; j < columns; ++j) {
      const double dx = others[j].x - box.x, dy = others[j].y - box.y, both = own_reach + reaches[j];
      out[j] = dx * dx + dy * dy < both * both ? box_iou(box, others[j], solid) : 0;
    }
  }
}

}  // namespace

KERNELS(m) {
  def_kernel(m, "box_iou", box_iou_matrix<float>);
  def_kernel(m, "box_iou", box_iou_matrix<double>);
}
