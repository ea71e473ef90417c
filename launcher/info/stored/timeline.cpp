// Draws a job's ranks over time as a timeline in SVG.
#include <fmt/core.h>
#include <algorithm>
#include <cmath>
#include <utility>

#include "info/stored/canvas.hpp"
#include "info/stored/pictures.hpp"
#include "job/wording.hpp"

namespace rankrun::info {
namespace {

using launcher::History;

class Timeline {
public:
    explicit Timeline(const History& history)
        : history_(history),
          row_(std::clamp(1000.0 / static_cast<double>(history.latest.size() + 1), 0.01, 22.0)),
          bottom_(kRowsTop + row_ * static_cast<double>(history.latest.size())),
          canvas_(kWidth, bottom_ + 44, history,
                  {{Canvas::kBlue, "ended well"},
                   {Canvas::kRed, "failed"},
                   {Canvas::kGrey, "stopped"},
                   {Canvas::kOrange, "end unknown"}}) {
        for (const auto& [id, place] : history.latest)
            tops_.emplace(id, kRowsTop + row_ * static_cast<double>(tops_.size()));
    }

    std::string draw() {
        draw_axis();
        label_rows();
        for (const History::Run& run : history_.runs) draw_bar(run);
        draw_moments();
        for (const History::Run& run : history_.runs) {
            if (!run.failure.empty()) mark_failure(run);
        }
        return canvas_.finished();
    }

private:
    static constexpr double kWidth = 1100, kLeft = 230, kRight = kWidth - 40, kRowsTop = Canvas::kTop + 8,
                            kLine = 14;

    double span() const { return std::max(history_.end - history_.start, 1e-3); }
    double x_at(double time) const { return kLeft + (kRight - kLeft) * (time - history_.start) / span(); }

    void draw_axis() {
        const auto [unit, name] = span() > 18000 ? std::pair(3600.0, "h")
                                  : span() > 600 ? std::pair(60.0, "min")
                                                 : std::pair(1.0, "s");
        const double power = std::pow(10, std::floor(std::log10(span() / unit / 2)));
        const double count = span() / unit / power, step = power * (count > 10 ? 2 : count > 4 ? 1 : 0.5);
        for (int tick = 0; tick * step * unit <= span(); ++tick) {
            const double x = x_at(history_.start + tick * step * unit);
            canvas_.vertical(x, kRowsTop, bottom_ + 6, "#ddd");
            canvas_.text(x, bottom_ + 18, fmt::format("{:g} {}", tick * step, name),
                         R"(text-anchor="middle")");
        }
    }

    // If the rows are too thin to label each one, a host's first rank gets a label where there is room.
    void label_rows() {
        double free_from = 0, last = 0;
        std::string previous;
        for (const auto& [id, place] : history_.latest) {
            const std::string& host = history_.runs[place].host;
            const double top = tops_[id];
            const bool begins_host = std::exchange(previous, host) != host;
            if (top < free_from || (row_ < kLine && !begins_host && top < last + 4 * kLine)) continue;
            const std::string rank = (id.job > 0 ? fmt::format("{}/", id.job) : "") + std::to_string(id.rank);
            canvas_.text(Canvas::kMargin, top + row_ / 2, launcher::shortened(host, 18));
            canvas_.text(kLeft - 8, top + row_ / 2, rank, R"(text-anchor="end")");
            free_from = top + kLine;
            last = top;
        }
    }

    void draw_bar(const History::Run& run) {
        const char* const colour = !run.failure.empty() ? Canvas::kRed
                                   : !run.code          ? Canvas::kOrange
                                   : run.code == 0      ? Canvas::kBlue
                                                        : Canvas::kGrey;
        const double left = x_at(run.start), right = x_at(run.end.value_or(history_.end));
        const std::string tip =
            fmt::format("{} on {}, attempt {}{}{}", launcher::rank_name(run.id), run.host, run.attempt,
                        run.code ? fmt::format(": code {} after {:.2f} s", *run.code, *run.wall) : "",
                        run.failure.empty() ? "" : "; " + run.failure);
        canvas_.box({left, tops_[run.id] + (row_ > 4 ? row_ * 0.1 : 0), std::max(right - left, 1.0),
                     row_ > 4 ? row_ * 0.8 : row_},
                    colour, tip);
    }

    // Marks a failure with a square and a label, because one thin red row among thousands is easy to miss.
    void mark_failure(const History::Run& run) {
        const double x = x_at(*run.end), y = tops_[run.id] + row_ / 2;
        canvas_.box({x - 4, y - 4, 8, 8}, "black", run.failure);
        if (std::abs(y - last_mark_.second) < 4 * kLine && std::abs(x - last_mark_.first) < 160) return;
        last_mark_ = {x, y};
        const std::string words =
            launcher::rank_name(run.id) + ": " + run.failure.substr(0, run.failure.find(':'));
        const double width = Canvas::kLetter * static_cast<double>(words.size()) + 6,
                     left = x + 8 + width < kWidth ? x + 8 : x - 8 - width;
        canvas_.box({left, y - kLine / 2, width, kLine}, "white");
        canvas_.text(left + 3, y, words);
    }

    void draw_moments() {
        double free_from = 0;
        for (const History::Moment& moment : history_.moments) {
            const double x = x_at(moment.time),
                         width = Canvas::kLetter * static_cast<double>(moment.label.size());
            canvas_.vertical(x, kRowsTop - 6, bottom_, "#222");
            const double left = std::min(x, kWidth - width);
            if (left < free_from) continue;
            canvas_.text(left, kRowsTop - 14, moment.label);
            free_from = left + width + 8;
        }
    }

    const History& history_;
    double row_, bottom_;
    Canvas canvas_;
    std::map<launcher::ProcId, double> tops_;
    std::pair<double, double> last_mark_;
};

}  // namespace

std::string timeline(const History& history) {
    return Timeline(history).draw();
}

}  // namespace rankrun::info
