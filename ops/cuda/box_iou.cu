// One thread per pair.
#include "common/box.h"
#include "cuda/kernel.cuh"

#define BOX_IOU(T)                                                                                             \
  KERNEL box_iou_##T(const double* a, int64_t rows, const double* b, int64_t columns, bool solid, T* iou) {    \
    const int64_t pair = thread_index();                                                                       \
    if (pair < rows * columns) iou[pair] = iou_of_rows(a + pair / columns * 7, b + pair % columns * 7, solid); \
  }

BOX_IOU(float)
BOX_IOU(double)
