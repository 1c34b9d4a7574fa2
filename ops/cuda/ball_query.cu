// Neighbours within a radius, one warp per centre. The points are sorted into cells as wide as the radius, so a
// centre's neighbours lie in the 27 cells around it.
#include "cuda/kernel.cuh"

// 16 bits of the cloud and of each axis. Far cells may share a key, which costs time but never a wrong neighbour.
PORTABLE int64_t cell_key(const float* point, int64_t cloud, double radius, int dx, int dy, int dz) {
  const double side = greater(radius * 1.001, 1e-9);  // the margin covers the rounding of distances
  const int shift[3] = {dx, dy, dz};
  uint64_t key = cloud;
  for (int axis = 0; axis < 3; ++axis) {
    const int64_t cell = clamp(floor(point[axis] / side), -1e18, 1e18);
    key = key << 16 | ((cell + shift[axis]) & 0xffff);
  }
  return key;
}

KERNEL cell_keys(const float* xyz, int64_t total, const int64_t* offsets, int64_t clouds, double radius,
                 int64_t* keys) {
  const int64_t i = thread_index();
  if (i < total) keys[i] = cell_key(xyz + 3 * i, cloud_of(offsets, clouds, i), radius, 0, 0, 0);
}

// How many sorted keys are below `key` or, with `inclusive`, not above it.
PORTABLE int64_t keys_before(const int64_t* keys, int64_t total, int64_t key, bool inclusive) {
  int64_t low = 0, high = total;
  while (low < high) {
    const int64_t middle = (low + high) / 2;
    if (keys[middle] < key || (inclusive && keys[middle] == key)) low = middle + 1;
    else high = middle;
  }
  return low;
}

// A hit's rank is its index, below the bits of its squared distance if the nearest are wanted. Lower is better.
constexpr int64_t kNoHit = 0x7fffffffffffffff;

// The whole warp inserts `rank` into the sorted `best`, whose last entry drops out.
PORTABLE void insert(int64_t* best, int64_t wanted, int64_t rank, int lane) {
  for (int64_t base = (wanted - 1) / kWarp * kWarp; base >= 0; base -= kWarp) {
    const int64_t at = base + lane;
    const bool moves = at < wanted && best[at] > rank;
    const int64_t value = moves && at > 0 ? greater(best[at - 1], rank) : rank;
    __syncwarp();
    if (moves) best[at] = value;
  }
  __syncwarp();
}

// `xyz` and `keys` are in the sorted `order`, which is stable. A row of `neighbors` holds ranks until the end.
KERNEL ball_query(const float* xyz, const int64_t* keys, const int64_t* order, int64_t total, const int64_t* offsets,
                  const float* centers, int64_t rows, const int64_t* center_offsets, int64_t clouds, double min_radius,
                  double radius, bool nearest, int64_t wanted, int64_t* neighbors) {
  const int64_t row = thread_index() / kWarp;
  if (row >= rows) return;
  const int lane = threadIdx.x % kWarp;
  const float* center = centers + 3 * row;
  const float inner = min_radius * min_radius, outer = radius * radius;
  const int64_t cloud = cloud_of(center_offsets, clouds, row);
  const Range own = range_of(offsets, cloud, total);

  int64_t* best = neighbors + row * wanted;
  for (int64_t i = lane; i < wanted; i += kWarp) best[i] = kNoHit;
  __syncwarp();

  Range lane_cell = {0, 0};
  if (lane < 27) {
    const int64_t key = cell_key(center, cloud, radius, lane % 3 - 1, lane / 3 % 3 - 1, lane / 9 - 1);
    lane_cell = {keys_before(keys, total, key, false), keys_before(keys, total, key, true)};
  }

  int64_t worst = kNoHit;
  for (unsigned cells = __ballot_sync(kWholeWarp, lane_cell.begin < lane_cell.end); cells; cells &= cells - 1) {
    const int owner = __ffs(cells) - 1;
    const int64_t begin = __shfl_sync(kWholeWarp, lane_cell.begin, owner),
                  end = __shfl_sync(kWholeWarp, lane_cell.end, owner);
    // Indices rise within a cell, and no rank is below its index.
    for (int64_t base = begin; base < end && order[base] < worst; base += kWarp) {
      const int64_t at = base + lane;
      int64_t rank = kNoHit;
      if (at < end && order[at] >= own.begin && order[at] < own.end) {
        const float dx = xyz[3 * at] - center[0], dy = xyz[3 * at + 1] - center[1], dz = xyz[3 * at + 2] - center[2];
        const float distance = dx * dx + dy * dy + dz * dz;
        if (distance == 0 || (distance >= inner && distance < outer)) {
          rank = (nearest ? int64_t(__float_as_uint(distance)) << 32 : 0) | order[at];
        }
      }
      for (unsigned hits = __ballot_sync(kWholeWarp, rank < worst); hits; hits &= hits - 1) {
        insert(best, wanted, __shfl_sync(kWholeWarp, rank, __ffs(hits) - 1), lane);
      }
      worst = best[wanted - 1];
    }
  }

  __syncwarp();
  for (int64_t i = lane; i < wanted; i += kWarp) best[i] = best[i] == kNoHit ? -1 : best[i] & 0xffffffff;
}
