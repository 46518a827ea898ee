// The layout in which a pass reads the data.
#pragma once

#include <vector>

#include "rkbs/base/types.hpp"

namespace rkbs {

// A table cut into tiles of kRows rows, each stored by column and followed by a column of ones.
// The last tile is padded with zeros. A column is `Tile` entries, each a Real or a pack of them.
template <class Real, class Datum, int Tile>
class Tiled {
 public:
  static constexpr int kRows = Tile * sizeof(Datum) / sizeof(Real);

  explicit Tiled(const MatrixView& table, double factor = 1)
      : rows_(table.rows()),
        count_(ceil_div(rows_, kRows)),
        columns_(table.cols() + 1),
        data_(count_ * columns_ * Tile) {
    assign(table, factor);
  }

  void assign(const MatrixView& table, double factor) {
    Real* data = reinterpret_cast<Real*>(data_.data());
    for (Index j = 0; j < table.rows(); ++j) {
      Real* row = data + j / kRows * columns_ * kRows + j % kRows;
      for (Index i = 0; i < table.cols(); ++i) row[i * kRows] = Real(factor * table(j, i));
      row[table.cols() * kRows] = 1;
    }
  }

  Index rows() const { return rows_; }
  Index width() const { return columns_ - 1; }
  Index count() const { return count_; }
  const Datum* operator[](Index tile) const { return &data_[tile * columns_ * Tile]; }

 private:
  Index rows_, count_, columns_;
  std::vector<Datum> data_;
};

}  // namespace rkbs
