// Matrix products. However threads divide one, each element is summed in the same order.
#pragma once

#include "parallel.h"
#include "tile.h"

namespace monkeyrun {

// The floats of a right factor that stay in the second-level cache while all rows pass them.
constexpr Index kBlockSize = 64 * 1024;

inline Index block_columns(Index depth) {
  constexpr Index kPair = 2 * kPanelWidth;
  return std::max<Index>(1, kBlockSize / std::max<Index>(1, depth * kPair)) * kPair;
}

// A right factor that a time loop uses at every step, and so packs once.
class PackedWeight {
 public:
  PackedWeight(Factor weight, Index depth, Index columns, Index threads)
      : storage_(ceil_div(columns, kPanelWidth), depth * kPanelWidth),
        panels_{storage_[0], depth, columns} {
    constexpr Index kGroup = 128;
    parallel_for(ceil_div(columns, kGroup), 8 * depth * kGroup, threads, [&](Index group) {
      const Index first = group * kGroup;
      pack<kPanelWidth>(weight.from(first, 0), std::min(kGroup, columns - first), depth,
                        storage_[0] + first * depth);
    });
  }

  // A decoder's weights outgrow the second-level cache, so the rows that pass one block of them
  // fetch the next. The two blocks share the room.
  void multiply(Index rows, Matrix x, Target target) const {
    const Index width = block_columns(2 * panels_.depth), tiles = ceil_div(rows, kTileRows);
    for (Index column = 0; column < panels_.columns; column += width) {
      const Panels block = panels_.slice(column, width);
      const Panels next = panels_.slice(column + block.columns, width);
      for (Index row = 0; row < rows; row += kTileRows) {
        multiply_rows(rows - row, {x[row], x.stride, 1},
                      block.fetching(next, row / kTileRows, tiles), target.from(row, column));
      }
    }
  }

 private:
  Scratch storage_;
  Panels panels_;
};

// A product that is computed once: (rows, depth) times (depth, columns), with a depth above 0.
struct Product {
  Factor left, right;
  Target target;
  Index rows, columns, depth;

  Product with_rows(Index first, Index count) const {
    return {left.from(first, 0),           right,   target.from(first, 0),
            std::min(count, rows - first), columns, depth};
  }
  Product with_columns(Index first, Index count) const {
    return {
        left, right.from(first, 0), target.from(0, first), rows, std::min(count, columns - first),
        depth};
  }
  // Parts after the first add to what the earlier ones left.
  Product with_depth(Index first, Index count) const {
    return {left.from(0, first),
            right.from(0, first),
            first ? Target{target.to, target.to} : target,
            rows,
            columns,
            std::min(count, depth - first)};
  }
};

constexpr Index kBlockDepth = 256;
constexpr Index kBlockRows = 16 * kTileRows;

// A few rows times packed panels. A transposed left factor is packed too, for it has a cache line
// per depth, and often all of them in the same cache set.
inline void multiply_block_rows(const Product& part, Panels panels, float* tiles) {
  const bool packed = part.left.depth_stride != 1;
  if (packed) pack<kTileRows>(part.left, part.rows, part.depth, tiles);
  for (Index row = 0; row < part.rows; row += kTileRows) {
    const Factor left =
        packed ? Factor{tiles + row * part.depth, 1, kTileRows} : part.left.from(row, 0);
    multiply_rows(part.rows - row, left, panels, part.target.from(row, 0));
  }
}

inline void multiply_block(const Product& block, float* panels, float* tiles) {
  pack<kPanelWidth>(block.right, block.columns, block.depth, panels);
  for (Index row = 0; row < block.rows; row += kBlockRows) {
    multiply_block_rows(block.with_rows(row, kBlockRows), {panels, block.depth, block.columns},
                        tiles);
  }
}

inline void multiply_serially(const Product& product, float* panels, float* tiles) {
  const Index depth = ceil_div(product.depth, ceil_div(product.depth, kBlockDepth));
  const Index width = block_columns(depth);
  for (Index column = 0; column < product.columns; column += width) {
    for (Index k = 0; k < product.depth; k += depth) {
      multiply_block(product.with_columns(column, width).with_depth(k, depth), panels, tiles);
    }
  }
}

// Threads divide the longer side.
inline void multiply(const Product& product, Index threads) {
  const bool by_rows = product.rows > product.columns;
  const Index side = by_rows ? product.rows : product.columns;
  const Index grain = by_rows ? kTileRows : kPanelWidth;
  const Index cost = grain * std::min(product.rows, product.columns) * product.depth;
  const Index grains = ceil_div(side, grain);
  const Index share = grain * ceil_div(grains, task_count(grains, cost, threads));
  const Index tasks = ceil_div(side, share);
  const Scratch panels(tasks, kBlockSize), tiles(tasks, kBlockRows * kBlockDepth);
  parallel(tasks, threads, [&](Index task) {
    const Index first = task * share;
    multiply_serially(
        by_rows ? product.with_rows(first, share) : product.with_columns(first, share),
        panels[task], tiles[task]);
  });
}

}  // namespace monkeyrun
