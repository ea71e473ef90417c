#include "io/table.hpp"

#include <algorithm>

namespace rankrun::info {

std::string aligned(const std::vector<Row>& rows) {
    std::vector<size_t> widths;
    for (const Row& row : rows) {
        widths.resize(std::max(widths.size(), row.size()), 1);
        for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
    }
    std::string text;
    for (const Row& row : rows) {
        for (size_t i = 0; i < row.size(); ++i) {
            const std::string cell = row[i].empty() ? "-" : row[i];
            text += cell;
            if (i + 1 < row.size()) text.append(widths[i] - cell.size() + 2, ' ');
        }
        text += '\n';
    }
    return text;
}

}  // namespace rankrun::info
