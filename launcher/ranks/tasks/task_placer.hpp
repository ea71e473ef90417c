// Places the ranks of the tasks that share a launcher. Slurm may confine each task to CPUs and GPUs of its
// own, so each rank is planned on the machine that its task found. The tasks split whatever they have in
// common, by the same rules as several launchers on one host.
#pragma once

#include <deque>

#include "ranks/tasks/messages.hpp"

namespace rankrun::launcher {

class TaskPlacer : public Placer {
public:
    /// The first of `tasks` is the one that started this launcher.
    TaskPlacer(const std::vector<App>& apps, const LayoutOptions& layout, const PlacementOptions& options,
               const Role& role, const os::Environment& environment, const std::vector<Task>& tasks);

    /// Lets this process use the CPUs of all tasks. Call it before the constructor.
    static void take_cpus_of(const std::vector<Task>& tasks);

    void use_claims(const std::string& private_folder) override;
    Offer offer() const override;
    int gpu_slots() const override;
    placement::Plan place(const NodeAssignment& node, const Layout& layout) override;
    placement::Plan place_again(placement::Plan plan, int index) override;
    bool has_visibility_to_guess() const override;
    std::optional<GpuVisibility> guess_for(int index) const override;
    int asked_cpus(const NodeAssignment& node) const override;

    void accept(const Health& health) override;

    /// Returns the task that runs the rank at `index` in the latest place().
    std::size_t task_of(int index) const { return placed_.at(static_cast<std::size_t>(index)); }
    /// Returns those GPUs of that rank which this process can see, numbered as in machine().
    std::set<int> visible_gpus_of(int index) const;
    /// Whether a task's GPUs differ from this process's, so that poll() does not cover them.
    bool has_other_gpus(std::size_t task) const { return members_.at(task).has_other_gpus; }
    /// Like accept(), for the result of a poll that such a task has made itself.
    void accept_from(std::size_t task, const Health& health) { members_.at(task).placer.accept(health); }

private:
    struct Member {
        Member(const TaskHello& hello, const LayoutOptions& layout, const Role& role);

        int id;
        std::vector<App> apps;
        Placer placer;
        bool has_other_gpus = false;
        placement::Plan plan;
    };
    std::vector<Offer> task_offers() const;
    int sum_over_gpu_sets(int Offer::*count) const;
    std::string notice_on_unused_gpus(const NodeAssignment& node) const;

    Role task_role_;
    bool chooses_gpus_;  // the user said which or how many GPUs to use
    std::deque<Member> members_;
    std::vector<std::size_t> placed_;
};

}  // namespace rankrun::launcher
