#include "ranks/open_mpi_binding.hpp"

#include <fmt/core.h>
#include <algorithm>
#include <list>

#include "rankrun/error.hpp"

namespace rankrun::launcher {
namespace {

using placement::IdSet;

struct Seat {
    IdSet part, cpus;
};

// Where Open MPI would run out of CPUs and refuse the job, this uses them again from the first.
class Binder {
public:
    Binder(const placement::Machine& machine, const Mapping& rules)
        : rules_(rules),
          is_older_(rules.original == Original::open_mpi_4),
          wanted_(static_cast<std::size_t>(std::max(1, rules.cpus))),
          units_(parts_at(machine, rules.unit())),
          packages_(parts_at(machine, Level::package)) {
        if (!rules.cpu_set.empty()) units_ = numbered(units_, rules.cpu_set, "CPU");
        allowed_ = all_of(units_);
        parts_ = touching(
            parts_at(machine, wanted_ > 1 && rules.across >= rules.unit() ? Level::node : rules.across),
            allowed_);
        targets_ = touching(parts_at(machine, *rules.bind), allowed_);
        loads_.resize(targets_.size());
        free_ = units_;
    }

    std::list<Seat> seat_app(int ranks) {
        std::list<Seat> seats;
        for (const std::size_t part : spread(ranks)) {
            const IdSet cpus = rules_.takes_turns ? units_[seated_ % units_.size()]
                               : is_older_        ? take_least_used(parts_[part])
                                                  : take_first_free(parts_[part]);
            seats.push_back({parts_[part], cpus & allowed_});
            ++seated_;
        }
        return seats;
    }

private:
    // Returns the index of each rank's part, in the order of mapping.
    std::vector<std::size_t> spread(int ranks) const {
        std::vector<std::size_t> places;
        const auto per_part = static_cast<std::size_t>(rules_.per_part);
        // Open MPI 5 passes over a part whose CPUs are taken.
        std::vector<std::size_t> room;
        for (const IdSet& part : parts_)
            room.push_back(is_older_ ? 0 : touching(free_, part).size() / wanted_);
        for (std::size_t part = 0; per_part > 0 && part < room.size(); ++part)
            places.insert(places.end(),
                          is_older_ || rules_.overloads ? per_part : std::min(per_part, room[part]), part);
        places.resize(std::min(places.size(), static_cast<std::size_t>(ranks)));
        for (std::size_t next = is_older_ ? seated_ : 0; std::ssize(places) < ranks; ++next) {
            std::size_t& left = room[next % room.size()];
            if (left == 0 && std::ranges::max(room) > 0) continue;
            places.push_back(next % room.size());
            if (left > 0) --left;
        }
        return places;
    }

    // Open MPI 4 starts at the target in the part that has the fewest ranks.
    IdSet take_least_used(const IdSet& part) {
        require_room(touching(units_, part).size());
        std::size_t best = targets_.size();
        for (std::size_t target = 0; target < targets_.size(); ++target) {
            if (targets_[target].intersects(part) &&
                (best == targets_.size() || loads_[target] < loads_[best]))
                best = target;
        }
        IdSet cpus;
        do {
            cpus |= targets_[best];
            ++loads_[best];
            best = (best + 1) % targets_.size();
        } while (touching(units_, cpus).size() < wanted_);
        return cpus;
    }

    // Open MPI 5 takes the part's first free CPUs, and keeps a rank on one socket.
    IdSet take_first_free(const IdSet& part) {
        require_room(touching(units_, part).size());
        if (touching(free_, part).size() < wanted_) {
            std::erase_if(free_, [&part](const IdSet& unit) { return unit.intersects(part); });
            std::ranges::copy(touching(units_, part), std::back_inserter(free_));
        }
        Parts chosen = touching(free_, part);
        const auto socket = std::ranges::find_if(
            packages_, [&](const IdSet& each) { return touching(chosen, each).size() >= wanted_; });
        if (socket != packages_.end()) chosen = touching(chosen, *socket);
        chosen.resize(wanted_);
        const IdSet taken = all_of(chosen);
        std::erase_if(free_, [&taken](const IdSet& unit) { return unit.intersects(taken); });
        return all_of(touching(targets_, taken));
    }

    void require_room(std::size_t cpus) const {
        if (wanted_ > cpus)
            throw Error(
                fmt::format("PE={} asks for more CPUs than the {} that a rank can have here; ask for fewer, "
                            "or map by slot",
                            wanted_, cpus));
    }

    const Mapping& rules_;
    bool is_older_;
    std::size_t wanted_, seated_ = 0;
    Parts units_, packages_, parts_, targets_, free_;
    IdSet allowed_;
    std::vector<int> loads_;  // how many ranks are bound to each target
};

// Appends the seats' CPUs to `cpus`, in the order of their ranks.
void number(std::list<Seat> seats, const Parts& over, Mapping::Numbering numbering, Parts& cpus) {
    const bool fills = numbering < Mapping::Numbering::by_part;
    for (std::size_t turn = 0; !seats.empty();) {
        const auto next = std::ranges::find_if(
            seats, [&](const Seat& seat) { return seat.part.intersects(over[turn % over.size()]); });
        if (next == seats.end() || !fills) ++turn;
        if (next == seats.end()) continue;
        cpus.push_back(next->cpus);
        seats.erase(next);
    }
}

}  // namespace

Parts cpus_under_open_mpi(const placement::Machine& machine, const Mapping& rules,
                          const std::vector<int>& sizes) {
    Binder binder(machine, rules);
    Parts cpus;
    for (const int size : sizes)
        number(binder.seat_app(size), parts_at(machine, rules.numbered_over), rules.numbering, cpus);
    return cpus;
}

}  // namespace rankrun::launcher
