// What ball_query returns: a row of point indices for each centre, padded at its end with -1.
#pragma once

#include "cpu/bind.h"

struct NeighborTable {
  const int64_t* entries;
  int64_t width, points;

  NeighborTable(const In<int64_t, 2>& neighbors, int64_t point_count)
      : entries(neighbors.data()), width(neighbors.shape(1)), points(point_count) {}

  // A row ends at its first entry that is no point.
  template <class Visit> void for_each(int64_t row, Visit visit) const {
    const uint64_t count = points;
    for (const int64_t *at = entries + row * width, *end = at + width; at < end && uint64_t(*at) < count; ++at)
      visit(*at);
  }
};
